package nodesync

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// A queue holds the names of Nodes, and retries those whose work fails.
type queue struct {
	workqueue.TypedRateLimitingInterface[string]
	nodes corelisters.NodeLister
}

// newQueue takes the first wait after a failure, which doubles up to the last.
func newQueue(nodes corelisters.NodeLister, firstWait, lastWait time.Duration) queue {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstWait, lastWait)
	return queue{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(backoff), nodes: nodes}
}

// newWriteQueue is for work that needs only the API server. Most of its failures are conflicts,
// which pass as soon as the informer has caught up.
func newWriteQueue(nodes corelisters.NodeLister) queue {
	return newQueue(nodes, 20*time.Millisecond, 30*time.Second)
}

// start has work called with the informer's copy of each queued Node, until ctx ends.
func (q queue) start(ctx context.Context, workers int, work func(context.Context, *v1.Node) error) {
	context.AfterFunc(ctx, q.ShutDown)
	for range workers {
		go func() {
			for {
				name, isShutDown := q.Get()
				if isShutDown || ctx.Err() != nil {
					return
				}
				q.process(ctx, name, work)
			}
		}()
	}
}

func (q queue) process(ctx context.Context, name string, work func(context.Context, *v1.Node) error) {
	defer q.Done(name)

	node, err := q.nodes.Get(name)
	if err != nil {
		q.Forget(name) // The Node was deleted.
		return
	}

	err = work(ctx, node)
	if err == nil {
		q.Forget(name)
		return
	}

	q.AddRateLimited(name)
	if logger := klog.FromContext(ctx); isExpected(err) || ctx.Err() != nil {
		logger.V(4).Info("Will sync the Node again", "node", klog.KObj(node), "cause", err)
	} else {
		logger.Error(err, "Cannot sync the Node; will try again", "node", klog.KObj(node))
	}
}

func isExpected(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || errors.Is(err, errNotStopped)
}
