package instances_test

// What one look-up of the silent Node "n" makes of its peers.

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

// A sight is a reason, and words that tell its cases apart.
type sight struct {
	reason instances.Reason
	words  string
}

var (
	peerInSight   = sight{confirming, "miss 1 of 3"}
	noOtherNode   = sight{blind, "the only node"}
	noPeerFound   = sight{blind, "it is deleted at about 2000-01-01T00:30"}
	peersHidden   = sight{blind, "no Node goes while that lasts"}
	otherMachines = sight{blind, "shows other machines"}
)

// at labels a Node with a region and a zone. Either may be empty.
func at(region, zone string) fake.NodeOption {
	return func(node *v1.Node) {
		fake.Label(v1.LabelTopologyRegion, region)(node)
		fake.Label(v1.LabelTopologyZone, zone)(node)
	}
}

// These add a Node whose server is found, is missing, cannot be read, or is another machine.

func (w *world) found(name string, options ...fake.NodeOption) {
	w.cloud.Add(fake.Server{Name: name})
	w.add(oldNode(name, options...))
}

func (w *world) missing(name string, options ...fake.NodeOption) { w.add(oldNode(name, options...)) }

func (w *world) unreadable(name string, options ...fake.NodeOption) {
	w.found(name, options...)
	w.forbid(name)
}

func (w *world) reused(name string, options ...fake.NodeOption) {
	w.cloud.Add(fake.Server{Name: name, SystemUUID: otherUUID, Created: time.Now()})
	w.add(oldNode(name, append(options, fake.SystemUUID(cloudUUID))...))
}

func TestWhatPeersShow(t *testing.T) {
	here, nextDoor, third, faraway := at("east", "a"), at("east", "b"), at("east", "c"), at("west", "a")
	for name, tc := range map[string]struct {
		setUp func(*world)
		want  sight
	}{
		"a found peer": {func(w *world) {
			w.missing("n", here)
			w.found("peer", here)
		}, peerInSight},
		"a found node in another zone": {func(w *world) {
			w.missing("n", here)
			w.found("other", nextDoor, ready)
		}, noOtherNode},
		"a found node in another region": {func(w *world) {
			w.missing("n", here)
			w.found("other", faraway, ready)
		}, noOtherNode},
		"a missing silent peer": {func(w *world) {
			w.missing("n", here)
			w.missing("peer", here)
		}, noPeerFound},
		"a missing reporting peer": {func(w *world) {
			w.missing("n", here)
			w.missing("peer", here, ready)
			w.found("other", faraway, ready)
		}, peersHidden},

		"nothing is found and a reporting node is missing": {func(w *world) {
			w.missing("n", here)
			w.missing("other", faraway, ready)
		}, peersHidden},
		"nothing is found and a reporting node is another machine": {func(w *world) {
			w.missing("n", here)
			w.reused("other", faraway, ready)
		}, peersHidden},
		"nothing is found and a reporting node is unreadable": {func(w *world) {
			w.missing("n", here)
			w.unreadable("other", faraway, ready)
		}, noPeerFound},

		"its region is hidden": {func(w *world) {
			w.missing("n", here)
			w.missing("neighbour", nextDoor, ready)
			w.found("other", faraway, ready)
		}, peersHidden},
		"another zone of its region is hidden": {func(w *world) {
			w.missing("n", here)
			w.missing("neighbour", nextDoor, ready)
			w.found("other", third, ready)
		}, noOtherNode},

		"it is another machine and alone": {func(w *world) { w.reused("n", here) }, noOtherNode},
		"a peer is another machine": {func(w *world) {
			w.missing("n", here)
			w.reused("peer", here, ready)
		}, peerInSight},
		"it and a reporting peer are other machines": {func(w *world) {
			w.reused("n", here)
			w.reused("peer", here, ready)
			w.found("other", faraway, ready)
		}, otherMachines},
		"it and all others are other machines": {func(w *world) {
			w.reused("n", here)
			w.reused("peer", here)
			w.reused("other", faraway, ready)
		}, otherMachines},
		"it and a peer are other machines beside an unreadable one": {func(w *world) {
			w.reused("n", here)
			w.reused("peer", here)
			w.unreadable("reporting", here, ready)
		}, noPeerFound},

		"all removals were announced": {func(w *world) {
			w.missing("n", here, scaledDown)
			w.missing("peer", here, scaledDown)
		}, peerInSight},
		"only its own was": {func(w *world) {
			w.missing("n", here, scaledDown)
			w.missing("peer", here)
		}, noPeerFound},

		"it lacks a zone and one is hidden": {func(w *world) {
			w.missing("n", at("east", ""))
			w.found("found", here, ready)
			w.missing("hidden", nextDoor, ready)
		}, peersHidden},
		"it and another lack a zone and none is hidden": {func(w *world) {
			w.missing("n", at("east", ""))
			w.missing("other", at("east", ""))
			w.found("found", here, ready)
		}, peerInSight},
		"it lacks an ID and another lacks a zone": {func(w *world) {
			w.add(neverInitialized("n"))
			w.missing("other", at("east", ""))
			w.found("found", here, ready)
		}, peerInSight},
		"no node has an ID": {func(w *world) {
			w.add(neverInitialized("n"), neverInitialized("other", ready))
		}, peersHidden},
		"a missing silent node may be in its zone": {func(w *world) {
			w.missing("n", here)
			w.missing("unlabelled")
		}, noPeerFound},
		"a reporting node may be in its zone": {func(w *world) {
			w.missing("n", here)
			w.unreadable("unlabelled", ready)
			w.found("other", faraway, ready)
		}, noOtherNode},
		"a silent node may be of no cloud": {func(w *world) {
			w.missing("n", here)
			w.missing("unclaimed", fake.ProviderID(""))
		}, noOtherNode},
		"a reporting node may be of no cloud": {func(w *world) {
			w.missing("n", here)
			w.missing("unclaimed", fake.ProviderID(""), ready)
		}, noOtherNode},
		"a peer was taken over": {func(w *world) {
			w.missing("n", here)
			w.missing("peer", here, ready, fake.SystemUUID(cloudUUID))
			w.cloud.Add(fake.Server{ID: "successor", Name: "peer", SystemUUID: cloudUUID})
		}, noOtherNode},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, uncached, false, func(w *world) {
				tc.setUp(w)
				w.sync(w.watch())
				w.decides(w.Node("n"), tc.want.reason, tc.want.words)
			})
		})
	}
}

func TestAHiddenZoneOutsideItsRegionDoesNotHoldALoneNode(t *testing.T) {
	for name, tc := range map[string]struct {
		ours, theirs fake.NodeOption
		project      string
	}{
		"another region":   {at("east", "a"), at("west", "b"), "ours"},
		"another project":  {at("east", "a"), at("east", "b"), "theirs"},
		"no region at all": {at("", "a"), at("", "b"), "ours"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, uncached, false, func(w *world) {
				w.ids = providerid.MustCompile(providerid.Spec{Format: "fake://{project}/{id}"})
				w.identify = func(s fake.Server, identity *mapper.Identity) { identity.ID = w.ids.ID("open", s.ID) }
				w.missing("n", tc.ours, fake.ProviderID("fake://ours/n"))
				w.missing("hidden", tc.theirs, ready, fake.ProviderID("fake://"+tc.project+"/hidden"))
				w.found("found", at("north", "z"), ready, fake.ProviderID("fake://open/found"))
				w.sync(w.watch())

				w.decides(w.Node("n"), blind, noOtherNode.words)
			})
		})
	}
}

func TestASilentNodeWithoutLabelsIsNoPeerWhileItsServerIsInSight(t *testing.T) {
	inWorld(t, uncached, false, func(w *world) {
		w.missing("n", at("east", "a"))
		w.found("unlabelled")
		w.sync(w.watch())

		w.decides(w.Node("unlabelled"), serverFound)
		w.decides(w.Node("n"), blind, noOtherNode.words)
	})
}

func TestWithoutAnInformerNoNodeIsTakenForTheOnlyOne(t *testing.T) {
	inWorld(t, uncached, false, func(w *world) {
		w.build()
		w.decides(oldNode("n"), blind, noPeerFound.words)
	})
}

func TestAPeerThatWasSeenBeforeTheFirstMissShowsNothing(t *testing.T) {
	inWorld(t, uncached, false, func(w *world) {
		w.found("n")
		w.build()
		w.showPeer()

		w.cloud.Inject(fake.Fault{Blind: true})
		w.decides(oldNode("n"), blind, peersHidden.words)
	})
}

func TestAPeerThatWasSeenBeforeANamesakeDoesNotVouchForIt(t *testing.T) {
	inWorld(t, uncached, false, func(w *world) {
		w.found("peer", ready)
		w.missing("n")
		w.sync(w.watch())
		end := w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByName, Err: errAPI})
		w.steps(w.Node("n"), confirming)
		end()
		w.decides(w.Node("peer"), instances.ReasonServerFound)

		// The credentials become those of a project with the same names.
		w.cloud.Remove("peer")
		w.cloud.Add(fake.Server{ID: "theirs", Name: "n"})
		w.decides(w.Node("n"), blind, peersHidden.words)
	})
}

func TestAReportingPeersOldMissDoesNotHoldForGood(t *testing.T) {
	inWorld(t, uncached, false, func(w *world) {
		w.missing("peer", ready)
		w.missing("n")
		w.sync(w.watch())
		w.decides(w.Node("n"), blind, peersHidden.words)

		w.cloud.Inject(fake.Fault{ID: "peer", Err: errAPI})
		w.after(11 * time.Minute)
		w.decides(w.Node("n"), blind, "it is deleted at about")
	})
}
