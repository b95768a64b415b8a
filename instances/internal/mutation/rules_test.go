//go:build mutate

package mutation

const (
	deletion = "instances/deletion.go"
	witness  = "instances/witness.go"
	roster   = "instances/roster.go"
	unbound  = "instances/unbound.go"
)

var rules = []rule{
	// What counts as a miss.
	{
		"only a look-up by ID can say not found", "mapper/sender.go",
		"r.op != OpLookupByID || errors.Is(err, ErrThrottled)", "false",
	},
	{"another server is no answer", "mapper/client.go", "!server.ID.Equal(id)", "false"},
	{"a cache cannot prove termination", "mapper/lookup.go", "server.State == StateTerminated", "false"},
	{"a list for a direct read is fresh", "mapper/lookup.go", "freshness{after: l.began}", "freshness{}"},
	{"a reused ID is not found", "mapper/client.go", "c.checker.Replaced(node, server.Raw)", "false"},
	{"a silent node's server is read directly for Replaced", "mapper/lookup.go", "!l.needsConfirmation(id)", "true"},
	{
		"an unreadable record may be the missing server", "mapper/unreadable.go",
		"u.resembles(node, ByShortName, ByIP, BySystemUUID)", "false",
	},
	{"so may a nameless one", "mapper/unreadable.go", `u.Name == ""`, "false"},
	{
		"also in a read ahead", "mapper/readahead.go",
		"l.ownList = cmp.Or(l.ownList, r.lookup.ownList)", leftOut,
	},
	{"a search needs a backend that gives the value", "mapper/absence.go", "!l.client.hasGiven(matcher)", "false"},
	{
		"and a value of every candidate", "mapper/absence.go",
		`strings.Join(matcher.serverValues(server.Identity), "") == ""`, "false",
	},
	{"excluded nodes are left alone", "instances/decide.go", "i.exclusion(in.node)", `""`},
	{
		"a read-only question is no evidence", "instances/tracker.go",
		"if in.readOnly {\n\t\treturn ruling{}\n\t}", leftOut,
	},
	{"Ready False is reporting", "mapper/node.go", "ready.Status == v1.ConditionFalse", "false"},
	{"Ready True needs no heartbeat time", "mapper/node.go", "!node.CreationTimestamp.IsZero()", "false"},

	// The resets.
	{"another Node has no evidence", deletion, "e.uid != node.UID", "false"},
	{"another provider ID has none", deletion, "e.providerID != node.Spec.ProviderID", "false"},
	{"a hit starts again", deletion, "o.finding == serverFound", "false"},
	{"also where the rules are skipped", "instances/tracker.go", "s.sinceHit != nil || s.backoff != nil", "false"},
	{"an error starts again", deletion, "e.misses = 0\n\t\te.failingSince = setOnce(e.failingSince, o.end)", leftOut},
	{
		"a report starts the misses and the blind hold again", deletion,
		"e.misses = 0\n\t\te.blindSince = time.Time{}\n\t\te.silentSince = time.Time{}", leftOut,
	},
	{"silence ends a dispute", deletion, "e.disputedSince = time.Time{}", leftOut},
	{"a dispute needs absence", deletion, "!e.absentSince.IsZero()", "true"},
	{"blindness starts again", deletion, "e.misses = 0\n\t\t\te.blindSince = time.Time{}", leftOut},
	{"a found witness starts the blind hold again", deletion,
		"e.blindSince = time.Time{} // A found witness starts the blind hold again.", leftOut},
	{"so does one that was seen meanwhile", deletion, "o.witnesses.lastSeen", "time.Time{}"},

	// The deletion rules.
	{"kubelet", deletion, "mapper.Reporting(node)", "false"},
	{"never", deletion, "d.Never", "false"},
	{"claim", deletion, "isUnclaimed(node) && !d.Unclaimed", "false"},
	{"age", deletion, "o.end.Before(oldAt)", "false"},
	{"contradiction", deletion, "e.contradicted && o.end.Before(trustedAt)", "false"},
	{"contradiction takes two minutes", deletion, "o.end.Sub(e.disputedSince) >= disputeTime", "true"},
	{"sync", deletion, "!o.nodesSynced", "false"},
	{"silent witnesses hold for a time", deletion, "o.end.Before(until)", "false"},
	{"announced by a terminating server", deletion,
		"e.wasTerminating || isMarkedForRemoval(node)", "isMarkedForRemoval(node)"},
	{"announced by a deletion time", deletion, "node.DeletionTimestamp != nil", "false"},
	{"announced by a taint", deletion, "slices.Contains(removalTaints, t.Key)", "false"},
	{
		"a slow miss does not outrank a later read", deletion,
		"o.start.Before(latest(e.lastSeen, e.lastError))", "false",
	},
	{"misses are apart", deletion, "!o.start.Before(e.lastMiss.Add(d.MissInterval))", "true"},
	{"three misses", deletion, "e.misses < d.Misses", "false"},
	{"the Node is still the same", deletion, "o.current.UID != node.UID", "false"},
	{"the Node has the same provider ID", deletion, "o.current.Spec.ProviderID != node.Spec.ProviderID", "false"},
	{"the Node has not been excluded", deletion, "o.currentIsExcluded", "false"},
	{"the Node is still silent", deletion, "mapper.Reporting(o.current)", "false"},

	// Witnesses.
	{"witnesses come from the scope of the provider ID", roster, "d.scope == other.scope", "true"},
	{"witnesses come from the region", roster, "d.region == other.region", "true"},
	{"witnesses come from the zone", roster, "d.zone == other.zone", "true"},
	{"or else from the rest of the region", witness, "h.domain.withoutZone().contains(w.domain)", "false"},
	{
		"uninitialized nodes are the last resort", roster,
		`node.Spec.ProviderID == "" && (!isUnclaimed(node) || i.deletion.Unclaimed)`, "false",
	},
	{"a node is not its own witness", witness, "w.node.Name != h.name", "true"},
	{"a long broken witness is none", witness, "!w.failingSince.IsZero()", "false"},
	{"one that broke just before is", witness, "h.evidence.lastSeen.Sub(w.failingSince) >= brokenAfter", "true"},
	{"a reporting witness that is missing holds", witness, "isMissing && w.reporting", "false"},
	{"so does one that was not read", witness, "anyReports && t.outcome == blindOrAllGone", "false"},
	{"a failing witness holds", witness, "!isMissing && t.outcome != blind", "false"},
	{"a silent domain looks elsewhere too", witness, "elsewhere.outcome != canSee", "false"},
	{"a replaced witness shows that we can see", witness, "errors.Is(err, mapper.ErrReplaced)", "false"},
	{"so does one that only a list shows", witness, "time.Since(w.lastSeen) < listedWithin", "false"},
	{
		"a list vouches for one miss", witness,
		"latest(h.evidence.absentSince, h.evidence.lastMiss)", "h.evidence.absentSince",
	},
	{
		"but not a list from before the absence", witness,
		"w.lastSeen.Sub(since) > ws.maxStaleness+time.Minute", "true",
	},
	{"a spare stands in for a witness that fails", witness, "r.suspect", "true"},
	{"witnesses are read directly", "instances/instances.go", "mapper.Proof", "mapper.Poll"},
	{
		"a witness that was seen again is likely", "instances/tracker.go",
		"e.lastSeen.After(s.missedAsWitnessAt)", "false",
	},
	{"one that is about to go is unlikely", roster, "isMarkedForRemoval(node)", "false"},
	{"silent witnesses are read after missing ones", witness, "ws.hear(ctx, h, polled).outcome == canSee", "false"},
	{"but their lack proves nothing", witness, "!isEmpty(polled)", "true"},
	{"likely witnesses come first", roster, "cmp.Compare(a.rank(), b.rank())", "0"},
	{
		"one read vouches for one miss", "instances/instances.go",
		"min(5*time.Second, i.deletion.MissInterval/2)", "5*time.Second",
	},

	// Binding.
	{"a provider ID never falls back to the name", "mapper/mapper.go", `node.Spec.ProviderID == ""`, "true"},
	{"the filter is only a hint", "mapper/bind.go", "!s.matcher.matches(s.values, server.Identity)", "false"},
	{"an ending server is not bound", "mapper/bind.go", "server.State.Ending()", "false"},
	{"cluster tags", "mapper/bind.go", "!m.options.inCluster(server.Tags)", "false"},
	{"one server twice is one", "mapper/bind.go", "a.ID.Equal(b.ID)", "false"},
	{"ensure one", "mapper/bind.go", "len(matches) > 1", "false"},
	{
		"a stopped server is not bound to a reporting node", "mapper/bind.go",
		"server.State == StateStopped && Reporting(node)", "false",
	},
	{"the ID reads back", "mapper/bind.go", "err != nil || !back.Equal(server.ID)", "false"},
	{"another codec's ID is refused", "mapper/mapper.go", "err != nil || !ours.Equal(id)", "false"},
	{"a server that Replaced rejects is not bound", "mapper/match.go", "err = l.confirmMatch(s, server)", leftOut},
	{"an unreadable namesake blocks binding", "mapper/unreadable.go", "u.resembles(node, ByName, matcher)", "false"},
	{"a list does not overrule namesakes", "mapper/match.go", "l.pending.setAmbiguous(l.node.UID)", leftOut},
	{"a name may end in a dot", "mapper/matcher.go", `strings.TrimSuffix(name, ".")`, "name"},
	{"a UUID has two byte orders", "mapper/matcher.go", "hex.EncodeToString(raw)", "key"},
	{"a node's name may be its IP", "mapper/matcher.go", "add(node.Name)", leftOut},
	{"a joining node needs a read newer than itself", "mapper/lookup.go", "l.joining.firstSeen", "0"},
	{"a slow list does not overwrite a newer read", "mapper/cache.go", "read.began <= list.began", "true"},
	{"nor once that read is stale", "mapper/cache.go", "c.overtaking[key] = read", leftOut},
	{"a replaced Node's answer is dropped", "instances/metadata.go", "current.UID != node.UID", "false"},
	{"an unmanaged node keeps its taint", "instances/metadata.go", "!mapper.Uninitialized(node)", "true"},

	// Several parts.
	{"an ID that two parts parse has no owner", "instances/combine.go", "len(parsed) > 1", "false"},
	{"namesakes across parts are ambiguous", unbound, "len(matches) > 1", "false"},
	{"no node gets an ID that two parts parse", unbound, "len(c.owners(serverID)) > 1", "false"},
	{"a failing part blocks a match", unbound, "!r.matches() && !r.hasNoCandidate()", "false"},
	{"every part must let the Node go", unbound, "keepsLonger(ruling, verdict)", "false"},
	{"an old list says nothing about a silent node", unbound, "mapper.Reporting(in.node)", "true"},
	{"a hit in one part is one for all", unbound, "p.tracker.applyRules(in.of(p.tracker), &o)", leftOut},
	{"an old list only rules out namesakes", unbound, "slices.ContainsFunc(results, searchResult.matches)", "true"},

	// Isolation.
	{
		"the breaker works by domain", "mapper/circuits.go",
		"circuitKey{op: OpLookupByID, domain: r.domain()}", "circuitKey{op: OpLookupByID}",
	},
	{"it opens only if a canary fails", "mapper/circuits.go", "result == canaryAnswered", "false"},
	{"a joining node's first read goes", "mapper/circuits.go", "r.urgency == joining", "false"},
	{"so does a poll that no list can vouch for", "mapper/circuits.go", "!listCanVouch", "false"},
	{"a throttle stops every request", "mapper/sender.go", "s.throttle.record(err)", leftOut},
	{"a list is given up", "mapper/list.go", "m.lists.giveUpAt(call, pages)", "false"},
	{"a slow list is not waited for", "mapper/lookup.go", "maxWait > 0", "false"},
	{
		"a joining node stays known", "mapper/pending.go",
		"!stillJoining[uid] && now.Sub(node.lastSeen) >= pendingTTL", "true",
	},
	{"the lifecycle loop has a budget", "instances/patience.go", "max(b.left(start), briefPoll)", "time.Hour"},
	{"a node that timed out is waited for briefly", "instances/pacer.go", "howLong = brief", leftOut},
	{"a late answer is given", "instances/pacer.go", "last.isFresh(in)", "false"},
	{"a late deletion needs an unchanged Node", "instances/pacer.go", "in.tracker.isGone(in)", "true"},
	{"and must be recent", "instances/pacer.go", "time.Since(c.ended) < lateGoneTTL", "true"},
	{"a stand-in list outlasts a throttle", "mapper/list.go", "lr.resumes", "false"},
	{"missing servers wait in a queue of their own", "mapper/lookup.go",
		"l.planner.IsMissing(time.Now(), id.Key())", "false"},
	{"a name's two IDs are read side by side", "mapper/match.go", "l.isWorthReadingAhead(s, later[0])", "false"},
	{"a new node passes one that hangs", "instances/patience.go", "b.aNewNodeWaits()", "false"},
}
