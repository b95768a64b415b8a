package instances_test

// The request budget of a cloud that lists by scale set.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

const (
	scaleSetCount = 40
	scaleSetSize  = 50
	stoppedSets   = 12
	usualList     = 200 * time.Millisecond
)

var scopesBudget = []budgetCase{
	{"Q1", "2,000 nodes in 40 scopes, 12 scopes stopped, 1 h; a list takes 200 ms", scaleSetSize,
		[]measure{{requests: 2100}}, stoppedScopes(usualList)},
	{"Q1f", "the same; 50 ms", scaleSetSize, []measure{{requests: 2100}}, stoppedScopes(50 * time.Millisecond)},
	{"Q1s", "the same; 1,000 ms", scaleSetSize, []measure{{requests: 2100}}, stoppedScopes(time.Second)},
	{"Q1m", "Q1 with maxStaleness: 10m", scaleSetSize, []measure{{requests: 350}}, stoppedScopesWithLongReuse},
	{"Q2", "Q1, and another scope's list answers 403", scaleSetSize, []measure{{requests: 2800}}, forbiddenScope},
	{"Q3", "600 scattered servers of that cloud vanish; until all Nodes are gone", scaleSetSize,
		[]measure{{1400, 2 * time.Minute}}, scatteredVanish},
	{"Q4", "ForNodes for one scope's 50 nodes, cold", scaleSetSize, []measure{{requests: 1}}, oneScopesNodes},
}

func scaleSetName(set int) string { return fmt.Sprintf("set%02d", set) }

// scaleSets fills the cloud and builds its adapter. Each set is a failure domain, as it is by default
// where the provider ID names it. It returns the names of the Nodes that are silent.
func (w *world) scaleSets(listTakes time.Duration, isSilent func(set, instance int) bool) (silentNodes []string) {
	for set := range scaleSetCount {
		for instance := range scaleSetSize {
			name := fmt.Sprint(scaleSetName(set), ".", instance)
			node := oldNode(name, fake.Label(v1.LabelTopologyZone, scaleSetName(set)))
			if isSilent(set, instance) {
				silentNodes = append(silentNodes, name)
			} else {
				ready(node)
			}
			w.cloud.Add(fake.Server{Name: name, Zone: scaleSetName(set)})
			w.add(node)
		}
	}

	const everyRequest = 20 * time.Millisecond
	w.cloud.Inject(fake.Fault{Op: mapper.OpList, Latency: listTakes - everyRequest})
	w.ccm = newAdapter(w, fake.ScaleSets{Backend: w.cloud}, w.options)
	return silentNodes
}

func stoppedScopes(listTakes time.Duration) func(*world) []measure {
	return func(w *world) []measure {
		stopped := w.scaleSets(listTakes, func(set, _ int) bool { return set < stoppedSets })
		for _, name := range stopped {
			w.cloud.Stop(name)
		}
		must(w, w.Start(w.ccm))
		got := w.spent(time.Hour)

		w.kept(stopped...)
		for _, node := range w.Nodes() {
			if tainted := len(node.Spec.Taints) == 1; tainted != slices.Contains(stopped, node.Name) {
				w.Fatalf("node %s has the taints %v", node.Name, node.Spec.Taints)
			}
		}
		return got
	}
}

func stoppedScopesWithLongReuse(w *world) []measure {
	w.options.MaxStaleness = cmp.Or(w.options.MaxStaleness, 10*time.Minute)
	return stoppedScopes(usualList)(w)
}

func forbiddenScope(w *world) []measure {
	w.cloud.Inject(fake.Fault{Op: mapper.OpList, Scope: scaleSetName(stoppedSets), Err: errForbidden})
	return stoppedScopes(usualList)(w)
}

func scatteredVanish(w *world) []measure {
	dead := w.scaleSets(usualList, func(_, instance int) bool { return instance%10 < 3 })
	for _, name := range dead {
		w.cloud.Remove(name)
	}

	start := time.Now()
	must(w, w.Start(w.ccm))
	isThere := func(name string) bool { return w.Node(name) != nil }
	for slices.ContainsFunc(dead, isThere) && time.Since(start) < 10*time.Minute {
		w.after(5 * time.Second)
	}
	w.deleted(dead...)
	if left := len(w.Nodes()); left != scaleSetCount*scaleSetSize-len(dead) {
		w.Errorf("%d Nodes are left, so live ones were deleted", left)
	}
	return []measure{{len(w.cloud.Calls()), time.Since(start)}}
}

func oneScopesNodes(w *world) []measure {
	w.scaleSets(usualList, func(int, int) bool { return false })
	var nodes []*v1.Node
	for instance := range scaleSetSize {
		nodes = append(nodes, w.Node(fmt.Sprint(scaleSetName(7), ".", instance)))
	}
	_, errs := w.ccm.Mapper().ForNodes(w.Context(), nodes)
	must(w, errors.Join(errs...))
	return w.spent(0)
}
