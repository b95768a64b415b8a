package instances_test

// Lists and earlier answers can be stale, so a deletion, a successor and a binding each need proof.

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

const serverFound = instances.ReasonServerFound

// listStory runs a story with reuse and lists, and with an adapter that has no informer.
func listStory(t *testing.T, name string, story func(*world)) {
	t.Run(name, func(t *testing.T) {
		inWorld(t, cached, true, func(w *world) {
			w.build()
			story(w)
		})
	})
}

// decidesAfterList lets every read go stale, has a list made, and then checks a node's reason.
func (w *world) decidesAfterList(node *v1.Node, reason instances.Reason) {
	w.Helper()
	w.after(40 * time.Second)
	w.warm()
	w.decides(node, reason)
}

func (w *world) unlist(id string) { w.cloud.Inject(fake.Fault{ID: id, Op: mapper.OpList, Blind: true}) }

func TestAListThatLacksAServer(t *testing.T) {
	listStory(t, "is no miss if none has shown it", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n"})
		w.unlist("n")
		w.decidesAfterList(oldNode("n"), serverFound)
	})
	listStory(t, "is no miss while the kubelet reports", func(w *world) {
		node := oldNode("n", ready)
		w.cloud.Add(fake.Server{Name: "n"})
		w.decidesAfterList(node, serverFound)
		w.unlist("n")
		w.decidesAfterList(node, serverFound)
	})
	listStory(t, "is a miss for a minute if one has shown it", func(w *world) {
		node := oldNode("n")
		w.cloud.Add(fake.Server{Name: "n"})
		w.decidesAfterList(node, serverFound)
		w.unlist("n")
		w.decidesAfterList(node, blind)
		w.decidesAfterList(node, blind)
		w.decidesAfterList(node, serverFound)
	})
	listStory(t, "is a miss for 10 minutes after a direct one", func(w *world) {
		node := oldNode("n")
		w.cloud.Add(fake.Server{Name: "n"})
		w.decidesAfterList(node, serverFound)
		end := w.cloud.Inject(fake.Fault{Blind: true})
		w.after(time.Minute)
		w.decides(node, blind)
		end()
		w.unlist("n")
		w.after(9 * time.Minute)
		w.decidesAfterList(node, blind)
		w.decidesAfterList(node, serverFound)
	})
	listStory(t, "is so for only 150 seconds if none has shown it", func(w *world) {
		node := oldNode("n")
		w.decides(node, blind)
		w.cloud.Add(fake.Server{Name: "n"})
		w.unlist("n")
		w.after(100 * time.Second)
		w.decidesAfterList(node, blind)
		w.decidesAfterList(node, serverFound)
	})
	listStory(t, "is no miss if lists are known to omit it", func(w *world) {
		node := oldNode("n")
		w.cloud.Add(fake.Server{Name: "n"})
		w.unlist("n")
		w.decidesAfterList(node, serverFound)
		end := w.cloud.Inject(fake.Fault{Blind: true})
		w.decidesAfterList(node, blind)
		end()
		w.decidesAfterList(node, serverFound)
	})
	listStory(t, "is no miss for a joining node", func(w *world) {
		node := newNode("n", fake.ProviderID("fake://n"))
		w.decides(node, instances.ReasonKubeletReporting)
		w.cloud.Add(fake.Server{Name: "n"})
		w.unlist("n")
		w.decidesAfterList(node, serverFound)
	})
	listStory(t, "is no miss if a broken record may be it", func(w *world) {
		node := oldNode("unreadable")
		w.cloud.Add(fake.Server{Name: "unreadable"})
		w.decidesAfterList(node, serverFound)
		w.addUnreadable("unreadable")
		w.decidesAfterList(node, instances.ReasonLookupFailed)
	})
}

func TestAStaleList(t *testing.T) {
	freeze := func(w *world) { w.cloud.Inject(fake.Fault{Op: mapper.OpList, Stale: true}) }
	listStory(t, "does not undo a direct miss", func(w *world) {
		node := oldNode("n")
		w.cloud.Add(fake.Server{Name: "n"})
		freeze(w)
		w.cloud.Remove("n")
		w.decides(node, blind)
		w.decidesAfterList(node, blind)
	})
	listStory(t, "does not hide a reused ID", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", SystemUUID: otherUUID})
		w.decidesAfterList(oldNode("n", fake.SystemUUID(cloudUUID)), blind)
	})
	for name, end := range map[string]func(*fake.Backend, string) bool{
		"removed":    (*fake.Backend).Remove,
		"terminated": (*fake.Backend).Terminate,
	} {
		listStory(t, "makes no successor of a "+name+" server", func(w *world) {
			w.unsupported = func(op mapper.Op, _ string) bool { return op == mapper.OpLookupByName }
			w.cloud.Add(fake.Server{ID: "namesake", Name: "n", Created: time.Now()})
			freeze(w)
			end(w.cloud, "namesake")
			w.decides(oldNode("n"), blind)
		})
		listStory(t, "binds no node to a "+name+" server", func(w *world) {
			w.unsupported = func(op mapper.Op, _ string) bool { return op == mapper.OpLookupByName }
			w.cloud.Add(fake.Server{Name: "n"})
			freeze(w)
			end(w.cloud, "n")
			w.decides(newNode("n"), instances.ReasonUnmatched, "does not confirm")
		})
	}
	listStory(t, "binds no node to a renamed server", func(w *world) {
		w.unsupported = func(op mapper.Op, _ string) bool { return op == mapper.OpLookupByName }
		w.cloud.Add(fake.Server{ID: "1", Name: "n"})
		freeze(w)
		w.cloud.Update("1", func(s *fake.Server) { s.Name = "renamed" })
		w.decides(newNode("n"), instances.ReasonUnmatched, "does not confirm")
	})
	listStory(t, "binds no node by name alone when another list is at hand", func(w *world) {
		node := newNode("n", fake.NodeIP("10.0.0.5"))
		w.cloud.Add(fake.Server{ID: "dead", Name: "n", Addresses: internal("10.0.0.4")})
		freeze(w)
		w.cloud.Replace("dead", fake.Server{ID: "new", Addresses: internal("10.0.0.5")})
		w.decides(node, serverFound, "fake://new")

		w.after(40 * time.Second)
		w.warm()
		w.decides(node, serverFound, "fake://new")
	})
	listStory(t, "does not end a takeover", func(w *world) {
		node := oldNode("n", fake.SystemUUID(cloudUUID))
		freeze(w)
		w.cloud.Add(fake.Server{ID: "successor", Name: "n", SystemUUID: cloudUUID})
		w.decides(node, instances.ReasonTakenOver)
		w.decidesAfterList(node, instances.ReasonTakenOver)
	})
	listStory(t, "gives a joining node no record from before it", func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", Type: "old"})
		w.warm()
		w.cloud.Add(fake.Server{Name: "n", Type: "new"})
		metadata, err := w.ccm.InstanceMetadata(w.Context(), newNode("n", fake.ProviderID("fake://n")))
		if must(w, err); metadata.InstanceType != "new" {
			w.Errorf("the node gets the type %q", metadata.InstanceType)
		}
	})
}

func TestAListedTerminatedServerIsNotTakenForPresent(t *testing.T) {
	inWorld(t, cached, true, func(w *world) {
		w.cloud.Add(fake.Server{Name: "n", State: mapper.StateTerminated})
		w.build()
		w.decidesAfterList(oldNode("n"), instances.ReasonServerTerminated)
	})
}

func TestANamesakeIsNewThoughAnotherMachineHadTheNodesIDAndName(t *testing.T) {
	inWorld(t, uncached, false, func(w *world) {
		w.reused("n")
		w.sync(w.watch())
		w.steps(w.Node("n"), blind)
		w.cloud.Add(fake.Server{ID: "successor", Name: "n"})
		w.decides(w.Node("n"), notFound, "fake://successor")
	})
}

func TestANamesakeWithAnotherSystemUUIDIsNoSecondMatch(t *testing.T) {
	inWorld(t, uncached, false, func(w *world) {
		w.cloud.Add(fake.Server{ID: "1", Name: "n", SystemUUID: otherUUID}, fake.Server{ID: "2", Name: "n"})
		w.build()
		w.decides(newNode("n", fake.SystemUUID(cloudUUID)), serverFound, "fake://2")
	})
}

func TestAFallbackListIsNewerThanItsLookUp(t *testing.T) {
	inWorld(t, cached, true, func(w *world) {
		w.onlyList()
		w.build()
		w.warm()
		w.cloud.Add(fake.Server{Name: "n"})
		w.decides(oldNode("n"), serverFound)
	})
}

func TestAFailedSearchDoesNotEndATakeover(t *testing.T) {
	inWorld(t, uncached, false, func(w *world) {
		node := oldNode("n", fake.SystemUUID(cloudUUID))
		w.cloud.Add(fake.Server{ID: "successor", Name: "n", SystemUUID: cloudUUID})
		w.build()
		w.steps(node, instances.ReasonTakenOver)
		w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByName, Err: errAPI})
		w.steps(node, instances.ReasonTakenOver)
	})
}

func TestAListWithoutUUIDsBindsNoOtherMachine(t *testing.T) {
	listStory(t, "though it has the node's IP", func(w *world) {
		w.unsupported = func(op mapper.Op, _ string) bool { return op == mapper.OpLookupByName }
		server := fake.Server{ID: "1", Name: "n", Addresses: internal("10.0.0.5")}
		w.list = func(mapper.ListOptions) ([]fake.Server, string, error) { return []fake.Server{server}, "", nil }
		withUUID := server
		withUUID.SystemUUID = otherUUID
		w.cloud.Add(withUUID)

		node := newNode("n", fake.NodeIP("10.0.0.5"), fake.SystemUUID(cloudUUID))
		if d := w.ccm.Decide(w.Context(), node); d.Verdict != instances.Unknown {
			w.Errorf("got %+v", d)
		}
	})
}

func TestGoneIsNotSaidOfAnotherCopyOfTheNode(t *testing.T) {
	for name, change := range map[string]fake.NodeOption{
		"one that reports":        ready,
		"one without provider ID": fake.ProviderID(""),
		"one of another UID":      fake.Age(time.Hour),
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, cached, false, func(w *world) {
				w.options.Deletion.Unclaimed = true
				w.cloud.Add(fake.Server{Name: "n", State: mapper.StateTerminated})
				w.add(oldNode("n"))
				w.sync(w.watch())
				w.decides(w.Node("n"), instances.ReasonServerTerminated)

				other := w.Node("n")
				change(other)
				w.decides(other, instances.ReasonNodeChanged)
			})
		})
	}
}

// The informer's handler can lag behind its lister. Here there is no handler at all.
func TestGoneIsCheckedAgainstTheListerAfterASlowRead(t *testing.T) {
	for name, change := range map[string]fake.NodeOption{
		"the kubelet reports":    ready,
		"a new heartbeat":        func(n *v1.Node) { n.Status.Conditions[0].LastHeartbeatTime.Time = time.Now() },
		"the Node is excluded":   fake.Label("edge", ""),
		"it has its provider ID": fake.ProviderID("fake://another"),
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, instances.Options{ExcludeSelector: "edge"}, false, func(w *world) {
				node := oldNode("n")
				nodes := cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
				must(w, nodes.Add(node))
				w.cloud.Add(fake.Server{Name: "n", State: mapper.StateTerminated})
				w.cloud.Inject(fake.Fault{Latency: 2 * time.Second})
				w.build()
				w.ccm.SetNodeLister(corelisters.NewNodeLister(nodes))

				time.AfterFunc(time.Second, func() {
					changed := node.DeepCopy()
					change(changed)
					changed.ResourceVersion = "2"
					must(w, nodes.Update(changed))
				})
				if d := w.ccm.Decide(w.Context(), node); d.Verdict != instances.Unknown {
					w.Errorf("got %+v", d)
				}
			})
		})
	}
}

func TestAReplacedNodeGetsNoMetadata(t *testing.T) {
	inWorld(t, cached, false, func(w *world) {
		w.found("n", ready)
		w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Latency: 2 * time.Second})
		w.sync(w.watch())

		time.AfterFunc(time.Second, func() {
			must(w, w.Delete("n"))
			w.add(newNode("n"))
		})
		if metadata, err := w.ccm.InstanceMetadata(w.Context(), w.Node("n")); err == nil {
			w.Errorf("the controller would give %+v to the new Node", metadata)
		}
	})
}

func TestOfTwoJoiningNodesTheFirstGetsTheServer(t *testing.T) {
	inWorld(t, cached, false, func(w *world) {
		w.cloud.Add(fake.Server{ID: "1", Name: "image"})
		w.sync(w.watch())
		for _, name := range []string{"first", "second"} {
			w.add(newNode(name, fake.ProviderID("fake://1")))
			w.after(time.Second)
		}

		_, err := w.ccm.InstanceMetadata(w.Context(), w.Node("first"))
		must(w, err)
		if _, err := w.ccm.InstanceMetadata(w.Context(), w.Node("second")); err == nil {
			w.Error("the second node gets the server too")
		}
	})
}
