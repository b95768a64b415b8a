package hetzner

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// addRobotsOff adds silent Nodes whose Robot servers are off, a few seconds apart, and returns their names.
func (w *world) addRobotsOff(count int) (names []string) {
	for i := range count {
		name := fmt.Sprint("off", i)
		id := w.robot.Add(mock.HetznerServer{Name: name, Status: "shut off", IPv4: "192.0.2.3"})
		providerID := fake.ProviderID(fmt.Sprint("hrobot://", id))
		must(w.T, w.cluster.Add(fake.Node(name, providerID, fake.Age(time.Hour), fake.Ready(v1.ConditionUnknown))))
		names = append(names, name)
		time.Sleep(2 * time.Second)
	}
	return names
}

func (w *world) expectShutDown(names []string) {
	w.Helper()
	isShutdown := func(taint v1.Taint) bool { return taint.Key == cloudproviderapi.TaintNodeShutdown }
	for _, name := range names {
		if node := w.cluster.Node(name); node == nil || !slices.ContainsFunc(node.Spec.Taints, isShutdown) {
			w.Errorf("the Node %s is gone, or lacks the shutdown taint", name)
		}
	}
}

func (w *world) anHourWithRobotsOff(count int) {
	end := time.Now().Add(time.Hour)
	names := w.addRobotsOff(count)
	time.Sleep(10 * time.Second)
	w.expectShutDown(names)

	time.Sleep(time.Until(end))
	w.expectShutDown(names)
}

// expectJoin checks that a new server's Node is initialized within 10 seconds.
func (w *world) expectJoin(api *mock.HetznerAPI, name string) {
	w.Helper()
	api.Add(mock.HetznerServer{Name: name, IPv4: "192.0.2.4"})
	must(w.T, w.cluster.Add(fake.Node(name, fake.Uninitialized(), fake.Ready(v1.ConditionTrue))))
	time.Sleep(10 * time.Second)
	if mapper.Uninitialized(w.cluster.Node(name)) {
		w.Errorf("the Node %s is not initialized", name)
	}
}

func TestServersThatAreOffLeaveQuotaForJoins(t *testing.T) {
	// Four are too few for a list, so each is read by itself.
	for _, off := range []int{1, 4, 20} {
		t.Run(fmt.Sprint(off, " off"), func(t *testing.T) {
			inWorld(t, Config{}, func(w *world) {
				w.anHourWithRobotsOff(off)
				w.expectJoin(w.robot, "metal")
				w.expectJoin(w.cloud, "vm")
				if refused := w.robot.OverQuota(); refused > 0 {
					t.Errorf("%d requests were over quota, of %v", refused, w.robot.Requests())
				}
			})
		})
	}
}

func TestAUsedUpQuotaForPowerStatesDelaysNoJoin(t *testing.T) {
	inWorld(t, Config{}, func(w *world) {
		w.addRobotsOff(60)
		time.Sleep(40 * time.Minute)
		if refused := w.robot.OverQuota(); refused == 0 || refused > mock.RobotQuotas["GET /reset/{number}"] {
			t.Errorf("%d requests were over quota; want some, and fewer than the quota itself", refused)
		}
		w.expectJoin(w.robot, "metal")
		w.expectJoin(w.cloud, "vm")
	})
}

func TestNodesThatWaitToBeDeletedLeaveQuotaForJoins(t *testing.T) {
	rename := func(api *mock.HetznerAPI, id int) error { return api.Rename(id, fmt.Sprint("other", id)) }

	// Each of these waits for blindHold.
	const count = 3
	for name, change := range map[string]func(*mock.HetznerAPI, int) error{
		"renamed":   rename,
		"cancelled": (*mock.HetznerAPI).Delete,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, Config{}, func(w *world) {
				time.Sleep(time.Minute)
				want := len(w.cluster.Nodes()) - count
				for i := range count {
					must(w.T, change(w.robot, i+1))
					must(w.T, w.cluster.UpdateStatus(fmt.Sprint("hrobot", i), fake.Ready(v1.ConditionUnknown)))
					time.Sleep(7 * time.Second)
				}
				time.Sleep(45 * time.Minute)

				if got := len(w.cluster.Nodes()); got != want {
					w.Errorf("%d Nodes are left, want %d", got, want)
				}
				w.expectJoin(w.robot, "metal")
				if refused := w.robot.OverQuota(); refused > 0 {
					w.Errorf("%d requests were over quota, of %v", refused, w.robot.Requests())
				}
			})
		})
	}
}

func TestTheCacheTimeoutSetsRobotsReuse(t *testing.T) {
	inWorld(t, Config{RobotCacheTimeout: 20 * time.Minute}, func(w *world) {
		w.anHourWithRobotsOff(1)
		if got := w.robot.Requests()["GET /reset/{number}"]; got != 3 {
			t.Errorf("the power state was read %d times in an hour, want 3", got)
		}
	})
}

func TestTheWaitAfterAQuotaIsUsedUp(t *testing.T) {
	for setting, want := range map[time.Duration]string{0: "throttled for 18s", time.Minute: "throttled for 1m0s"} {
		api := mock.HetznerRobot()
		api.EnforceQuotas()
		backend := robotOn(t, api, Config{RobotRateLimitWait: setting})
		var err error
		for range mock.RobotQuotas["GET /server"] + 1 {
			_, _, err = backend.List(t.Context(), mapper.ListOptions{})
		}
		if !errors.Is(err, mapper.ErrThrottled) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAStalePasswordLocksNobodyOut(t *testing.T) {
	inWorld(t, Config{}, func(w *world) {
		time.Sleep(time.Minute)
		w.robot.Rotate("new")
		names := w.addRobotsOff(10)
		time.Sleep(9 * time.Minute)
		if got := w.robot.FailedLogins(); got != 2 {
			t.Errorf("%d logins failed in 10 minutes, want 2", got)
		}

		w.storePassword("new")
		w.expectJoin(w.robot, "metal")
		time.Sleep(time.Minute)
		w.expectShutDown(names)
	})
}

func TestTheMockLocksOutAfterThreeFailedLogins(t *testing.T) {
	api := mock.HetznerRobot()
	api.Add(mock.HetznerServer{})
	statusWith := func(password string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, mock.InMemoryURL+"/server", nil)
		must(t, err)
		request.SetBasicAuth(mock.RobotUser, password)
		response, err := mock.InMemory{Handler: api}.RoundTrip(request)
		must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}

	var got []int
	for _, password := range []string{"wrong", "wrong", mock.Token, "wrong", mock.Token} {
		got = append(got, statusWith(password))
	}
	if want := []int{401, 401, 200, 401, 401}; !slices.Equal(got, want) {
		t.Errorf("got the statuses %v, want %v", got, want)
	}
}
