// The works, done with client-go.
package main

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"trimtab/peers/internal/work"
)

func main() {
	work.Main(work.Library{NewQueue: newQueue, NewMeteredQueue: newMeteredQueue, Inform: inform})
}

func newQueue() work.Queue {
	return workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
}

var registry = prometheus.NewRegistry()

func newMeteredQueue(name string) (work.Queue, prometheus.Gatherer) {
	config := workqueue.TypedRateLimitingQueueConfig[string]{Name: name, MetricsProvider: provider{registry}}
	limiter := workqueue.DefaultTypedControllerRateLimiter[string]()
	return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, config), registry
}

// inform uses an informer that is not shared, which calls its handler with no buffer or goroutine in between.
func inform(transform cache.TransformFunc, reconcile work.Reconcile) work.Informer {
	// Such an informer takes no handler for watch errors, but passes them to these.
	utilruntime.ErrorHandlers = []utilruntime.ErrorHandler{
		func(_ context.Context, err error, _ string, _ ...any) { work.Check(err) },
	}

	config := work.Config()
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(work.Scheme()).WithoutConversion()
	client := work.Must(rest.RESTClientFor(config))

	queue := newQueue()
	var handler cache.ResourceEventHandlerFuncs
	if reconcile != nil {
		enqueue := func(object any) { queue.Add(work.Must(cache.DeletionHandlingMetaNamespaceKeyFunc(object))) }
		handler.AddFunc, handler.DeleteFunc = enqueue, enqueue
		handler.UpdateFunc = func(_, object any) { enqueue(object) }
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, "pods", corev1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.Pod{},
		Handler:       handler,
		Transform:     transform,
	})

	return work.Informer{
		Sync: func() {
			go informer.RunWithContext(context.Background())
			<-informer.HasSyncedChecker().Done()
			if reconcile != nil {
				go runWorker(queue, store, reconcile)
			}
		},
		Pods: func(yield func(*corev1.Pod) bool) {
			for _, object := range store.List() {
				if !yield(object.(*corev1.Pod)) {
					return
				}
			}
		},
	}
}

func runWorker(queue work.Queue, store cache.Store, reconcile work.Reconcile) {
	for key, over := queue.Get(); !over; key, over = queue.Get() {
		object, found, err := store.GetByKey(key)
		work.Check(err)
		if found {
			reconcile(object.(*corev1.Pod))
		}
		queue.Forget(key)
		queue.Done(key)
	}
}
