// The works, done with controller-runtime.
package main

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"trimtab/peers/internal/work"
)

func main() {
	log.SetLogger(logr.Discard())
	work.Main(work.Library{
		// A queue without a name has no metrics.
		NewQueue: func() work.Queue { return priorityqueue.New[string]("") },
		NewMeteredQueue: func(name string) (work.Queue, prometheus.Gatherer) {
			return priorityqueue.New[string](name), metrics.Registry
		},
		Inform: inform,
	})
}

// inform runs the cache and the controller without a manager, so there are no servers and no discovery.
func inform(transform toolscache.TransformFunc, run work.Reconcile) work.Informer {
	ctx := context.Background()
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	pods := work.Must(cache.New(work.Config(), cache.Options{
		Scheme:                       work.Scheme(),
		Mapper:                       mapper,
		DefaultTransform:             transform,
		DefaultUnsafeDisableDeepCopy: new(true),
		DefaultWatchErrorHandler:     work.FailOnWatchError,
		NewInformer:                  newUnindexedInformer,
	}))
	informer := work.Must(pods.GetInformer(ctx, &corev1.Pod{})).(toolscache.SharedIndexInformer)

	return work.Informer{
		Sync: func() {
			go func() { work.Check(pods.Start(ctx)) }()
			<-informer.HasSyncedChecker().Done()
			if run != nil {
				go func() { work.Check(newController(pods, run).Start(ctx)) }()
			}
		},
		// The cache's own List would copy every Pod, and raise the peak memory.
		Pods: func(yield func(*corev1.Pod) bool) {
			for _, object := range informer.GetStore().List() {
				if !yield(object.(*corev1.Pod)) {
					return
				}
			}
		},
	}
}

// newUnindexedInformer leaves out the index by namespace, which no work reads, and the resync.
func newUnindexedInformer(
	source toolscache.ListerWatcher, kind runtime.Object, _ time.Duration, _ toolscache.Indexers,
) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(source, kind, 0, nil)
}

func newController(pods cache.Cache, run work.Reconcile) controller.Controller {
	// There is one worker, so one Pod serves every read.
	var pod corev1.Pod
	reconciler := func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		err := pods.Get(ctx, request.NamespacedName, &pod)
		if err == nil {
			run(&pod)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	built := work.Must(controller.NewUnmanaged("pods", controller.Options{
		Reconciler:     reconcile.Func(reconciler),
		LogConstructor: func(*reconcile.Request) logr.Logger { return logr.Discard() },
		// The plain queue costs less than the priority queue, and this one has no metrics.
		NewQueue: func(
			_ string, limiter workqueue.TypedRateLimiter[reconcile.Request],
		) workqueue.TypedRateLimitingInterface[reconcile.Request] {
			return workqueue.NewTypedRateLimitingQueue(limiter)
		},
	}))
	work.Check(built.Watch(source.Kind(pods, &corev1.Pod{}, &handler.TypedEnqueueRequestForObject[*corev1.Pod]{})))
	return built
}
