//go:build mutate

package mutation

// factRules are about the facts that a deletion rests on, and about handing it out.
var factRules = map[string][]rule{
	"instances/peers.go": {
		{
			"a match by name is no Node's own server",
			"v.byID.Seq && «en.part != nil»", "true", "TestAMatchByNameDoesNotVouchForASuccessor",
		},
		{"another machine is not an own server", "!l.finding.isAnotherMachine()", "true", "TestWhatPeersShow"},
		{
			"a peer is seen after the first miss",
			"read.Seq >= m.seq", "true", "TestAPeerThatWasSeenBeforeTheFirstMissShowsNothing",
		},
		{
			"a peer was seen lately",
			"!read.Time.Before(m.since)", "true", "TestOneSightingOfAWitnessVouchesForOneMiss",
		},
		{
			"one sight vouches for one miss",
			"min(recentRead, e.rulesFor(en.part).MissInterval/2)", "recentRead", "TestWitnessRule/never_vouches",
		},
		{
			"a peer is seen after a namesake",
			"m.seq = max(m.seq, namesake.Read.Seq+1)", leftOut,
			"TestAPeerThatWasSeenBeforeANamesakeDoesNotVouchForIt",
		},
		{
			"a list without system UUIDs does not vouch for another machine",
			"if «m.isAnotherMachine» {", "false", "TestAListWithoutUUIDsDoesNotVouchForAnotherAccount",
		},
		{"a Node is not its own peer", "s.of != m.entry", "true", "TestWhatPeersShow"},
		{
			"the worst domain decides",
			"result.sight > worst.sight", "worst.sight == peersUnchecked || result.sight < worst.sight",
			"TestWhatPeersShow",
		},
		{
			"the rules learn that a peer came back",
			"worst.cameBack = «cameBack»", "0", "TestAFoundWitnessDoesNotStartTheBlindHoldAgain",
		},
		{"Nodes without labels do not hold each other", "len(places) == 0", "true", "TestWhatPeersShow"},
		{"nor do they hold a node without an ID", "len(d.narrower) == 0", "true", "TestWhatPeersShow"},
		{"nodes without IDs have each other", "len(p.domains) == 0", "false", "TestWhatPeersShow"},
		{
			"without labels the part is the domain",
			"«seesOwnInPart» && at.domain.key == domainKey{}", "false",
			"TestUninitializedNodesAreWitnessesOfLastResort/is_matched",
		},
		{"with labels it is not", "at.domain.key == domainKey{}", "true", "TestWhatPeersShow"},
		{
			"only an informer knows all Nodes",
			"e.cluster.Load() != nil", "true", "TestWithoutAnInformerNoNodeIsTakenForTheOnlyOne",
		},
		{"an unreadable reporting node is a doubt", "!far.anyReports", "true", "TestWhatPeersShow"},
		{"reporting peers are other machines too", "(«near.reportingReplaced» ||", "false", "TestWhatPeersShow"},
		{
			"reporting nodes elsewhere are other machines too",
			"|| «far.reportingReplaced»):", "false", "TestWhatPeersShow",
		},
		{"another machine under a peer's ID shows the domain", "case «seesAnother» &&", "false", "TestWhatPeersShow"},
		{
			"but not to another machine while a peer reports",
			"!m.isAnotherMachine || !near.anyReports", "true", "TestWhatPeersShow",
		},
		{"a reporting peer is missing", "near.reportingMissing", "false", "TestWhatPeersShow"},
		{"a reporting node elsewhere is missing", "far.reportingMissing", "false", "TestWhatPeersShow"},
		{
			"a reporting node elsewhere is another machine",
			"far.reportingMissing || «far.reportingReplaced»", "false", "TestWhatPeersShow",
		},
		{"every removal was announced", "near.unannounced == 0", "true", "TestWhatPeersShow"},
		{"a lone Node has no peer", "near.members <= 1", "true", "TestWhatPeersShow"},
		{"a region can be hidden as a whole", "far = e.surveyRegion(ctx, at, m)", leftOut, "TestWhatPeersShow"},
		{"a region has a name", `key.region != ""`, "true", "TestAHiddenZoneOutsideItsRegionDoesNotHoldALoneNode"},
		{
			"the region is the node's",
			"d.key.region == key.region", "true", "TestAHiddenZoneOutsideItsRegionDoesNotHoldALoneNode",
		},
		{
			"the region is in the node's scope",
			"d.key.scope == key.scope", "true", "TestAHiddenZoneOutsideItsRegionDoesNotHoldALoneNode",
		},
		{"a visible zone shows the region", "if «seesOwn» {\n\t\t\treturn", "false", "TestWhatPeersShow"},
	},
	"instances/search.go": {
		{"a failed search is none", "namesakes, «err == nil»", "true", "TestAFailedSearchDoesNotEndATakeover"},
	},
	"instances/survey.go": {
		{"a reporting peer may have been taken over", "l = e.withSearch(ctx, c.entry, l, s, r)", leftOut, "TestWhatPeersShow"},
	},
	"instances/census.go": {
		{"a peer that was taken over does not count", "!isTakenOver", "true", "TestWhatPeersShow"},
		{"an unclaimed node is no peer", "&& «mayBeOurs» &&", "true", "TestWhatPeersShow"},
		{
			"an old miss of a peer says nothing",
			"time.Since(en.evidence.lastMiss) < directMissTrust", "true",
			"TestAReportingPeersOldMissDoesNotHoldForGood",
		},
		{"only a reporting peer shows blindness", "if «!mapper.Reporting(en.node)» {", "false", "TestWhatPeersShow"},
		{"a Node without labels may be a peer", "loose = append(loose, d.members)", leftOut, "TestWhatPeersShow"},
		{"unless it reports", "«!mapper.Reporting(en.node)» && !en.reads.found", "true", "TestWhatPeersShow"},
		{
			"or its server is in sight",
			"«!en.reads.found» && (!isUnclaimed", "true",
			"TestASilentNodeWithoutLabelsIsNoPeerWhileItsServerIsInSight",
		},
		{"or it is unclaimed", "(«!isUnclaimed(en.node) || e.unboundRules.Unclaimed»)", "true", "TestWhatPeersShow"},
	},
	"instances/domain.go": {
		{"a domain has the ID's scope", "r.id.Scope()", `""`, "TestAnotherProjectInTheProviderIDIsNoWitness"},
		{"a domain has a region", "node.Labels[v1.LabelTopologyRegion]", `""`, "TestWhatPeersShow"},
		{"a domain has a zone", "node.Labels[v1.LabelTopologyZone]", `""`, "TestWhatPeersShow"},
		{
			"the backend may name the domain",
			"r.part.domainer == nil", "true", "TestAHiddenRackIsKeptIfTheBackendNamesItAsTheDomain",
		},
	},
	"instances/calls.go": {
		{
			"a deleted Node is not gone",
			`o.held == "" && node.UID != ""`, "false", "TestListerRule/is_replaced_during_the_check",
		},
		{"nothing is gone before the sync", "e.hasSynced()", "true", "TestListerRule/has_synced"},
		{
			"gone is checked against the lister",
			"e.syncEntry(node.Name)", leftOut, "TestGoneIsCheckedAgainstTheListerAfterASlowRead",
		},
		{"gone is not for an excluded Node", "case «en.refusal != nil»:", "false", "TestListerRule/excluded_during"},
		{
			"gone is for the same provider ID",
			"node.Spec.ProviderID == en.node.Spec.ProviderID", "true", "TestGoneIsNotSaidOfAnotherCopyOfTheNode",
		},
		{"gone is for a silent copy", "!mapper.Reporting(node)", "true", "TestGoneIsNotSaidOfAnotherCopyOfTheNode"},
		{
			"gone has not been withdrawn",
			"now.Before(s.trouble.goneUntil)", "true", "TestGoneIsCheckedAgainstTheListerAfterASlowRead",
		},
	},
	"instances/nodes.go": {
		{"an entry is for one UID", "current.UID == node.UID", "true", "TestGoneIsNotSaidOfAnotherCopyOfTheNode"},
		{
			"a new Node has no evidence",
			"en != nil && en.node.UID != node.UID", "false", "TestPersistenceRule/does_not_inherit",
		},
		{
			"each update is evidence",
			"*en.evidence = en.evidence.afterNodeUpdate(node, time.Now())", leftOut,
			"TestPersistenceRule/between_two_reads",
		},
		{
			"a heartbeat after a list has lacked the server contradicts",
			"en.reads.beatWhileUnlisted = true", leftOut, "TestAHeartbeatAfterAListHasLackedTheServerContradictsTheCloud",
		},
		{
			"but not one from before that list",
			"list.Time.Before(beat)", "true", "TestAHeartbeatFromBeforeAListContradictsNothing",
		},
		{
			"nor one after a later read has found it",
			"list.Seq > en.reads.last", "list.Seq > 0", "TestAListThatHasSkippedAServerDoesNotHoldItsNode",
		},
		{
			"a heartbeat withdraws gone",
			"!heartbeatOf(old).Equal(heartbeatOf(node))", "false", "TestGoneIsCheckedAgainstTheListerAfterASlowRead",
		},
	},
	"instances/refresh.go": {
		{"gone expires", "f.now.Add(«goneLife»)", "time.Hour", "TestALateDeletion/once_it_is_old"},
		{
			"a slow miss does not outrank a later hit",
			"«isOutdated» && l.finding != readFailed", "false", "TestPersistenceRule/a_slow_miss",
		},
		{
			"a Node that has changed during its read is read again",
			"en.status.isOutdatedBy(l.node, en.node)", "false", "TestAStoppedServerIsBoundAsSoonAsItsKubeletIsSilent",
		},
		{
			"a hit drops what a list had lacked",
			"en.reads.beatWhileUnlisted = false", leftOut, "TestAListThatHasSkippedAServerDoesNotHoldItsNode",
		},
		{
			"a report during the first search contradicts",
			"cmp.Or(l.nodeAtMiss, en.node)", "en.node", "TestATakeoverDuringTheFirstSearchIsNoticed",
		},
		{
			"a list for other nodes is a denial",
			"en.droppedAt(); «ok»", "false", "TestAListForOthersIsTheFirstMissOfAPeerThatComesBack",
		},
		{"a hit drops the evidence", "«en.evidence = nil»\n", leftOut, "TestPersistenceRule/a_hit"},
		{
			"the evidence learns of an error",
			"en.evidence.failedSince = true", leftOut, "TestPersistenceRule/minutes_of_errors",
		},
		{
			"the rules learn of other Nodes' servers",
			"p.byServer[server.ID.Key()] != nil", "false", "TestNotEveryNamesakeIsASuccessor/another_Node",
		},
		{
			"another cluster's namesake takes nothing over",
			"p.whole.byID.Seq > evidence.firstMiss.Seq", "true", "TestIDs/namesake_runs",
		},
		{
			"only a confirmed successor is followed",
			"successor.IsConfirmedBy(en.node)", "true", "TestAnUnconfirmedSuccessorKeepsTheNodeButGivesItNothing",
		},
	},
	"instances/lookup.go": {
		{"a list misses only what one has shown", "s.reads.listing == listed", "true", "TestAListThatLacksAServer"},
		{
			"a list does not miss a reporting node's server",
			"listed && «!mapper.Reporting(s.node)»", "true", "TestAListThatLacksAServer",
		},
		{
			"a list does not miss what lists omit",
			"case «s.reads.listing == omitted»,", "false", "TestAListThatLacksAServer",
		},
		{
			"a list does not miss a joining node's server",
			"mapper.Uninitialized(s.node) && mapper.Reporting(s.node)", "false", "TestAListThatLacksAServer",
		},
		{
			"lists alone are believed for a minute",
			"time.Since(s.absentSince) < listMissTrust", "true", "TestAListThatLacksAServer",
		},
		{
			"lists follow a direct miss for 10 minutes",
			"time.Since(s.reads.lastDirect) < directMissTrust", "true", "TestAListThatLacksAServer",
		},
		{
			"and for less if they have never shown the server",
			"s.reads.listing != listed", "false", "TestAListThatNeverHadAServerAddsLittleToItsWait",
		},
		{"a list does not undo a miss", "isUsable && «!s.isAbsent()»", "true", "TestAStaleList"},
		{
			"a cached terminated server is read directly",
			"if «server.State == mapper.StateTerminated» ||", "false",
			"TestAListedTerminatedServerIsNotTakenForPresent",
		},
		{
			"a cached record is checked for its machine",
			"reader.CheckMachine(ctx, s.node, server) != nil", "false", "TestAStaleList",
		},
		{
			"a thin record is read directly",
			"!reader.IsThin(ctx, s.node, server)", "true", "TestAReusedIDIsNoticedThoughTheListLacksTheUUID",
		},
		{
			"and never overrules a direct read",
			"isVouchedFor && «!s.isAbsent()»", "true", "TestAListWithoutUUIDsDoesNotOverruleADirectRead",
		},
		{
			"only a system UUID proves another machine",
			"&& «replaced.ByUUID»", "true", "TestReplacedAloneDeletesAfterTheHold",
		},
		{
			"a joining node needs a read newer than itself",
			"q.Fresh.After = max(q.Fresh.After, s.firstSeen)", leftOut, "TestAStaleList",
		},
	},
	"internal/cloud/successor.go": {
		{"a list does not end a takeover", "!direct", "true", "TestAStaleList"},
		{"a listed successor is read again", "server.FromList()", "false", "TestAStaleList"},
		{"an ending server is no successor", "!server.State.Ending()", "true", "TestAStaleList"},
		{
			"a reused ID is no successor",
			"server.ID.Equal(own)", "false", "TestANamesakeIsNewThoughAnotherMachineHadTheNodesIDAndName",
		},
	},
	"internal/cloud/reader.go": {
		{
			"a broken record forbids a miss by list",
			"blocksAbsence(list.Search(brokenTerm), q.Node) == nil", "true", "TestAListThatLacksAServer",
		},
		{
			"a list that stands in for a read is fresh",
			"q.Fresh = store.Fresh{After: max(q.Began.Seq, q.Fresh.After)}", leftOut,
			"TestAFallbackListIsNewerThanItsLookUp",
		},
	},
	"internal/cloud/backend.go": {
		{"another server is no answer", "!server.ID.Equal(id)", "false", "TestCannotSeeIsNotGone/another_server"},
	},
	"internal/request/request.go": {
		{"only a look-up by ID can say not found", "!r.MayBeAbsent", "false", "TestBrokenSourcesNeverProveAbsence"},
	},
}
