package main

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

// tables returns the rows of the table of Nodes after each step, with single spaces.
func tables(out string) [][]string {
	var steps [][]string
	for line := range strings.Lines(out) {
		row := strings.Join(strings.Fields(line), " ")
		switch {
		case strings.HasPrefix(row, "NAME "):
			steps = append(steps, nil)
		case strings.HasPrefix(row, "worker-"):
			steps[len(steps)-1] = append(steps[len(steps)-1], row)
		}
	}
	return steps
}

func runDemo(t *testing.T, rules instances.Deletion) (out string, err error) {
	klog.SetLogger(logr.Discard())
	synctest.Test(t, func(*testing.T) {
		var text strings.Builder
		err = run(&text, rules)
		out = text.String()
		time.Sleep(time.Minute) // The controllers' goroutines end on their next tick.
	})
	return out, err
}

func TestTheDemoTellsItsStory(t *testing.T) {
	out, err := runDemo(t, instances.Deletion{})
	if err != nil {
		t.Fatal(err)
	}

	const (
		first   = "worker-1 Ready fake://101 north-a 192.0.2.1 <none>"
		second  = "worker-2 Ready fake://102 north-a 192.0.2.2 <none>"
		stopped = "worker-2 NotReady fake://102 north-a 192.0.2.2 node.cloudprovider.kubernetes.io/shutdown"
		third   = "worker-3 Ready fake://103 north-a 192.0.2.3 <none>"
	)
	want := [][]string{{first, second, third}, {first, stopped, third}, {first, stopped}, {first, stopped}}
	if diff := cmp.Diff(want, tables(out)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	for _, decision := range []string{
		`shutdown (ServerStopped): node "worker-2"`,
		`gone (ServerNotFound): node "worker-3"`,
		`unknown (NoWitness): node "worker-2"`,
	} {
		if !strings.Contains(out, decision) {
			t.Errorf("no %s in:\n%s", decision, out)
		}
	}
}

func TestTheDemoFailsIfTheStoryIsFalse(t *testing.T) {
	for want, rules := range map[string]instances.Deletion{
		"step 3: worker-3 was not deleted": {Never: true},
		"step 4: 1 of 2 nodes are left":    {Witnesses: mapper.Off},
	} {
		if _, err := runDemo(t, rules); fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
