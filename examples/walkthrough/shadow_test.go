package main

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/instancekit/instancekit/examples/walkthrough/acme"
	"github.com/instancekit/instancekit/fake/fakecluster"
	"github.com/instancekit/instancekit/instances"
)

func TestShadow(t *testing.T) {
	fakecluster.Test(t, fakecluster.Options{}, func(t *testing.T, cluster *fakecluster.Cluster) {
		cloud := &acme.Mock{}
		cloud.Create("worker-1")
		candidate, err := instances.New(backendOf(cloud), ids, instances.Options{})
		if err != nil {
			t.Fatal(err)
		}

		var agreed atomic.Bool
		shadow := instances.Shadow(cloud.PlainAdapter(), candidate, func(c instances.Comparison) {
			if c.Outcome != instances.OutcomeAgreed {
				t.Errorf("they differ: %+v", c)
				return
			}
			agreed.Store(true)
		})
		_, err = cluster.StartKubelet("worker-1")
		if err := errors.Join(err, cluster.Start(shadow)); err != nil {
			t.Fatal(err)
		}

		time.Sleep(time.Hour) // on a virtual clock
		if !agreed.Load() {
			t.Error("they never agreed")
		}
	})
}
