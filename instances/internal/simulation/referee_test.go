package simulation

// These tests show that the referees can fail an adapter, in every class.

import (
	"context"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/instancekit/instancekit/instances/nodesync"
)

// sluggish is a plain adapter that takes longer over each call than any limit allows.
type sluggish struct{ plain }

func (s sluggish) dawdle() {
	select {
	case <-time.After(deleteLimit + missInterval):
	case <-s.plain[0].process.Done():
	}
}

func (s sluggish) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	s.dawdle()
	return s.plain.InstanceExists(ctx, node)
}

func (s sluggish) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	s.dawdle()
	return s.plain.InstanceMetadata(ctx, node)
}

// alarmist is our adapter, but says that every server is stopped.
type alarmist struct {
	cloudprovider.InstancesV2
	nodesync.Adapter
}

func (alarmist) InstanceShutdown(context.Context, *v1.Node) (bool, error) { return true, nil }
func (alarmist) IsStopped(context.Context, *v1.Node) (bool, error)        { return true, nil }

// wantClasses plays seeds until each of the classes has come up.
func wantClasses(t *testing.T, judge func(seed uint64) []failure, want ...class) {
	t.Helper()
	for seed := uint64(1); seed <= 300 && len(want) > 0; seed++ {
		for _, f := range judge(seed) {
			want = slices.DeleteFunc(want, func(c class) bool { return c == f.class })
		}
	}
	if len(want) > 0 {
		t.Errorf("no schedule failed with %q", want)
	}
}

func TestThePlainAdapterFailsOnLyingDays(t *testing.T) {
	wantClasses(t, func(seed uint64) []failure {
		w := play(t, drawLyingDay(seed), buildPlain, nodesync.Options{})
		return append(w.checkSafety(), w.checkSettled()...)
	}, wrongDeletion, wrongBinding, unsettled)
}

func TestASluggishAdapterIsLate(t *testing.T) {
	build := func(backends []backend) (cloudprovider.InstancesV2, error) { return sluggish{backends}, nil }
	wantClasses(t, func(seed uint64) []failure {
		s := drawOrdinaryDay(seed)
		slow, plain := play(t, s, build, nodesync.Options{}), play(t, s, buildPlain, nodesync.Options{})
		avoidable, _ := slow.checkTakeovers(plain)
		return append(avoidable, slow.checkTimeliness(plain)...)
	}, lateInitialization, lateTaint, lateDeletion, takeover)
}

func TestAnAlarmistSetsWrongTaints(t *testing.T) {
	build := func(backends []backend) (cloudprovider.InstancesV2, error) {
		adapter, err := buildOurs(backends)
		synced, _ := adapter.(nodesync.Adapter)
		return alarmist{adapter, synced}, err
	}
	wantClasses(t, func(seed uint64) []failure {
		s := drawOrdinaryDay(seed)
		return play(t, s, build, nodesync.Options{OutOfServiceAfter: s.outOfServiceAfter}).checkSafety()
	}, wrongOutOfService)
}

func TestThePlainAdapterKeepsUpWithItself(t *testing.T) {
	first, n := seeds()
	for seed := first; seed < first+min(n, 20); seed++ {
		a := play(t, drawOrdinaryDay(seed), buildPlain, nodesync.Options{})
		b := play(t, a.schedule, buildPlain, nodesync.Options{})
		for _, f := range a.checkTimeliness(b) {
			t.Errorf("seed %d: %s of %s: %s", seed, f.class, f.node.name, f.why)
		}
	}
}
