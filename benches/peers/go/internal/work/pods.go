package work

import (
	"context"
	"fmt"
	"iter"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

// An Informer is a cache of all Pods that has not yet made a request.
type Informer struct {
	// Sync starts it, and returns once the cache is full.
	Sync func()
	// Pods reads the cache.
	Pods iter.Seq[*corev1.Pod]
}

// Reconcile is given the cached Pod, and must not keep it.
type Reconcile func(*corev1.Pod)

// Config reads KUBECONFIG, and asks for protobuf with no compression and no rate limit.
func Config() *rest.Config {
	config := Must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.ContentType = runtime.ContentTypeProtobuf
	config.DisableCompression = true
	config.QPS = -1
	// Go's HTTP/2 costs more CPU, and there is only one request at a time.
	config.NextProtos = []string{"http/1.1"}
	return config
}

// Scheme knows the core group alone.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	Check(corev1.AddToScheme(scheme))
	return scheme
}

// FailOnWatchError ends the program, which would otherwise retry in silence and count that as work.
func FailOnWatchError(_ context.Context, _ *cache.Reflector, err error) { Check(err) }

func dropManagedFields(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields = nil
	}
	return object, nil
}

// trim works in place, which saves allocating a second Pod.
func trim(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		*pod = corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name:            pod.Name,
				Namespace:       pod.Namespace,
				UID:             pod.UID,
				ResourceVersion: pod.ResourceVersion,
			},
			Spec:   corev1.PodSpec{NodeName: pod.Spec.NodeName},
			Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP},
		}
	}
	return object, nil
}

func length(pod *corev1.Pod) int {
	return len(pod.Name) + len(pod.Namespace) + len(pod.Spec.NodeName) + len(pod.Status.Phase) + len(pod.Status.PodIP)
}

func syncCache(informer Informer) result {
	stop := startClocks()
	informer.Sync()
	done := result{times: stop()}
	for pod := range informer.Pods {
		done.add(length(pod))
	}
	return done
}

func events(library Library, n int) result {
	var (
		stop      func() times
		listed    int
		succeeded = make([]cache.ObjectName, 0, n)
		took      = make(chan times)
	)
	informer := library.Inform(trim, func(pod *corev1.Pod) {
		if pod.Status.Phase != corev1.PodSucceeded {
			if listed++; listed == n {
				stop = startClocks()
				fmt.Println("ready")
			}
		} else if stop != nil && len(succeeded) < n {
			if succeeded = append(succeeded, cache.MetaObjectToName(pod)); len(succeeded) == n {
				took <- stop()
			}
		}
	})
	informer.Sync()
	done := result{times: <-took}

	// Only now, off the clock: a Pod that ran twice counts once.
	distinct := sets.New(succeeded...)
	for pod := range informer.Pods {
		if distinct.Has(cache.MetaObjectToName(pod)) {
			done.add(length(pod))
		}
	}
	return done
}
