package fake_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func Example() {
	cloud := fake.New(fake.Server{Name: "worker-1"})
	adapter, _ := instances.New(cloud, fake.IDs, instances.Options{})

	cloud.Inject(fake.Fault{Err: errors.New("503"), Times: 1})
	for range 2 {
		fmt.Println(adapter.Decide(context.Background(), fake.Node("worker-1")).Verdict)
	}
	fmt.Println(cloud.Calls())
	// Output:
	// unknown
	// present
	// [{lookup_by_name worker-1} {lookup_by_name worker-1}]
}

func TestChangingServers(t *testing.T) {
	var cloud fake.Backend
	tags := map[string]string{"k": "v"}
	cloud.Add(fake.Server{ID: "1", Name: "n", Tags: tags})
	tags["k"] = "edited by the test"
	var got []string
	for _, change := range []func(string) bool{
		cloud.Stop, cloud.Start, cloud.Terminate,
		func(id string) bool { return cloud.Replace(id, fake.Server{ID: "2"}) },
		cloud.Stop, cloud.Remove,
	} {
		ok := change("1")
		servers, _ := cloud.LookupByName(t.Context(), mapper.Query{Name: "n"})
		got = append(got, fmt.Sprintf("%t %s %s %s", ok, servers[0].ID, servers[0].State, servers[0].Tags["k"]))
	}
	want := []string{
		"true 1 stopped v",
		"true 1 running v",
		"true 1 terminated v",
		"true 2 running ",
		"false 2 running ",
		"false 2 running ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFaults(t *testing.T) {
	failure := errors.New("failure")
	// Each result is that of a read by ID, one by name and a list, 10 s at most each.
	for name, tc := range map[string]struct {
		fault fake.Fault
		want  string
	}{
		"lasting": {
			fake.Fault{Err: failure},
			"[failure failure failure] 0s",
		},
		"once": {
			fake.Fault{Err: failure, Times: 1},
			"[failure <nil> <nil>] 0s",
		},
		"one op": {
			fake.Fault{Err: failure, Op: mapper.OpList},
			"[<nil> <nil> failure] 0s",
		},
		"one server": {
			fake.Fault{Err: failure, ID: "1"},
			"[failure failure <nil>] 0s",
		},
		"another zone": {
			fake.Fault{Err: failure, Zone: "b"},
			"[<nil> <nil> <nil>] 0s",
		},
		"latency": {
			fake.Fault{Latency: time.Second},
			"[<nil> <nil> <nil>] 3s",
		},
		"too slow": {
			fake.Fault{Latency: time.Minute, Times: 1},
			"[context deadline exceeded <nil> <nil>] 10s",
		},
		"hang for 15 s": {
			fake.Fault{Hang: true, For: 15 * time.Second},
			"[context deadline exceeded <nil> <nil>] 15s",
		},
		"deaf hang": {
			fake.Fault{Hang: true, For: time.Minute, IgnoreContext: true},
			"[<nil> <nil> <nil>] 1m0s",
		},
		"throttle": {
			fake.Fault{Throttle: time.Second, Times: 1},
			"[throttled for 1s: too many requests <nil> <nil>] 0s",
		},
		"blind": {
			fake.Fault{Blind: true},
			"[instance not found empty empty] 0s",
		},
		"late for a bit": {
			fake.Fault{Blind: true, ID: "1", For: time.Second, Latency: 2 * time.Second},
			"[instance not found <nil> <nil>] 2s",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := fake.New(fake.Server{ID: "1", Name: "n", Zone: "a"})
				cloud.Inject(tc.fault)
				limited := func() context.Context {
					ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
					t.Cleanup(cancel)
					return ctx
				}
				orEmpty := func(servers []fake.Server, err error) error {
					if err == nil && len(servers) == 0 {
						return errors.New("empty")
					}
					return err
				}
				start := time.Now()
				_, byID := cloud.LookupByID(limited(), fake.IDs.ID("1"))
				byName := orEmpty(cloud.LookupByName(limited(), mapper.Query{Name: "n"}))
				page, _, err := cloud.List(limited(), mapper.ListOptions{})

				got := fmt.Sprint([]error{byID, byName, orEmpty(page, err)}, time.Since(start))
				if got != tc.want {
					t.Errorf("got %s, want %s", got, tc.want)
				}
				if calls := cloud.ResetCalls(); len(calls) != 3 || len(cloud.Calls()) != 0 {
					t.Errorf("calls %v, then %v", calls, cloud.Calls())
				}
			})
		})
	}
}

func TestNode(t *testing.T) {
	plain := fake.Node("n")
	if !plain.CreationTimestamp.IsZero() || mapper.Reporting(plain) || mapper.Uninitialized(plain) {
		t.Errorf("a plain node has a history: %v", plain)
	}

	node := fake.Node("n",
		fake.Age(time.Hour),
		fake.Uninitialized(),
		fake.Ready(v1.ConditionUnknown),
		fake.Ready(v1.ConditionTrue),
		fake.ProviderID("fake://1"),
		fake.Label("a", "b"),
		fake.NodeIP("10.0.0.1"),
	)
	for option, worked := range map[string]bool{
		"Age":           node.UID != "",
		"Uninitialized": mapper.Uninitialized(node),
		"Ready":         mapper.Reporting(node) && len(node.Status.Conditions) == 1,
		"ProviderID":    node.Spec.ProviderID == "fake://1",
		"Label":         node.Labels["a"] == "b",
		"NodeIP":        node.Annotations["alpha.kubernetes.io/provided-node-ip"] == "10.0.0.1",
	} {
		if !worked {
			t.Errorf("%s had no effect: %v", option, node)
		}
	}
}

func TestFaultSelectsRegion(t *testing.T) {
	cloud := fake.New(
		fake.Server{Name: "east-a", Region: "east", Zone: "a"},
		fake.Server{Name: "east-b", Region: "east", Zone: "b"},
		fake.Server{Name: "west-a", Region: "west", Zone: "a"},
	)
	failure := errors.New("failure")

	end := cloud.Inject(fake.Fault{Region: "east", Err: failure})
	for name, want := range map[string]error{"east-a": failure, "east-b": failure, "west-a": nil} {
		_, byID := cloud.LookupByID(t.Context(), fake.IDs.ID(name))
		_, byName := cloud.LookupByName(t.Context(), mapper.Query{Name: name})
		if !errors.Is(byID, want) || !errors.Is(byName, want) {
			t.Errorf("%s: got %v by ID and %v by name, want %v", name, byID, byName, want)
		}
	}
	end()

	cloud.Inject(fake.Fault{Region: "east", Zone: "a", Blind: true})
	page, _, err := cloud.List(t.Context(), mapper.ListOptions{})
	if err != nil || len(page) != 2 || page[0].Name != "east-b" || page[1].Name != "west-a" {
		t.Errorf("got %v, %v, want east-b and west-a", page, err)
	}
}

func TestNodeWithSystemUUID(t *testing.T) {
	const uuid = "11223344-5566-7788-99aa-bbccddeeff00"
	if got := fake.Node("n", fake.SystemUUID(uuid)).Status.NodeInfo.SystemUUID; got != uuid {
		t.Errorf("got %q, want %q", got, uuid)
	}
}
