package scenario

// A node that no cloud has, such as bare metal, registers with the uninitialized taint.

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

const unmanagedLabel = "example.com/unmanaged"

func TestAnOptionInitializesAnExcludedNode(t *testing.T) {
	for name, c := range map[string]struct{ id, nodeIP string }{
		"with a foreign ID":   {id: "metal://7"},
		"with an ID of ours":  {id: providerID("7")},
		"with a malformed ID": {id: "fake://"},
		"without an ID":       {},
		"with a --node-ip":    {id: "metal://7", nodeIP: "192.0.2.7"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.options.ExcludeSelector = unmanagedLabel
				w.options.InitializeExcluded = true
				w.writes = w.writes || c.id == "" || c.nodeIP != "" // Kubernetes' controller refuses these two.
				w.start()

				addresses := []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "192.0.2.7"}}
				w.boot("metal", fake.ProviderID(c.id), fake.Label(unmanagedLabel, "true"), func(node *v1.Node) {
					node.Status.Addresses = addresses
					if c.nodeIP != "" {
						fake.NodeIP(c.nodeIP)(node)
					}
				})
				w.inTime(goal{"initialized as it is", []string{"metal"}, func(node *v1.Node) bool {
					return !mapper.Uninitialized(node) && node.Spec.ProviderID == c.id
				}, serveSlack})

				w.silence("metal")
				w.keptFor(pastHold, "metal")
				if got := w.Node("metal").Status.Addresses; !slices.Contains(got, addresses[0]) {
					w.Errorf("its addresses are %v", got)
				}
				sent(w, w.cloud)
			})
		})
	}
}

func TestWithoutTheOptionAnExcludedNodeKeepsItsTaint(t *testing.T) {
	bothWays(t, func(w *world) {
		w.options.ExcludeSelector = unmanagedLabel
		w.start()
		w.boot("metal", fake.Label(unmanagedLabel, "true"))
		w.stuckFor(10*time.Minute, "metal")
		w.messageNames("metal", "initializeExcluded")
	})
}

func TestTheOptionLeavesAnotherProvidersNodeToIt(t *testing.T) {
	bothWays(t, func(w *world) {
		w.options.ExcludeSelector = unmanagedLabel
		w.options.InitializeExcluded = true
		w.start()
		w.boot("theirs", fake.ProviderID("other://7"))
		w.stuckFor(10*time.Minute, "theirs")
	})
}
