//go:build mutate

package mutation

// bindingRules choose the server of a node, or prove that it has none.
var bindingRules = map[string][]rule{
	"internal/cloud/errors.go": {
		{
			"a broken namesake blocks binding",
			"resembles(record, node, mapper.ByName, matcher)", "false",
			"TestAnUnreadableRecordBlocksTheNodeOfItsName/bound",
		},
		{
			"a broken record may be the missing server",
			"resembles(record, node, mapper.ByShortName, mapper.ByIP, mapper.BySystemUUID)", "false",
			"TestAListThatLacksAServer",
		},
		{
			"so may a nameless one",
			`record.Name == ""`, "false", "TestANamelessUnreadableRecordBlocksOnlyAbsenceByList/only_a_list",
		},
	},
	"internal/cloud/bind.go": {
		{
			"another system UUID is never bound",
			"if «server.HasOtherUUIDThan(node)» {", "false", "TestANamesakeWithAnotherSystemUUIDIsNoSecondMatch",
		},
		{
			"the system UUID picks among namesakes",
			"len(withUUID) > 0", "false", "TestTheSystemUUIDPicksAmongNamesakes",
		},
		{"there is one match", "switch «len(candidates)» {", "min(len(candidates), 1)", "TestMatching"},
		{"a listed name is confirmed", "server.FromList() && byNameAlone", "false", "TestAStaleList"},
		{
			"a thin record is confirmed",
			"s.IsThin(ctx, node, server)", "false", "TestAListWithoutUUIDsBindsNoOtherMachine",
		},
		{
			"a direct read confirms only a live server",
			"«err != nil || server.State.Ending()» || !matches", "err != nil", "TestAStaleList",
		},
		{
			"a direct read confirms only the same name",
			"!matches(m, nodeValues(m, s.query.Node), server.Identity)", "false", "TestAStaleList",
		},
		{
			"a stopped server is not bound to a reporting node",
			"server.State.Halted() && mapper.Reporting(node)", "false", "TestMatching",
		},
		{"the ID reads back", "err != nil || !back.Equal(server.ID)", "false", "TestBrokenSourcesNeverProveAbsence"},
		{
			"a server that Replaced rejects is not bound",
			"s.CheckMachine(ctx, &bound, server)", "nil", "TestAServerThatReplacedRejectsIsNeverBound",
		},
		{"absence needs something to match by", "len(tried) == 0", "false", "TestMatching"},
		{
			"absence needs a backend that gives the value",
			"!given", "false", "TestASearchByIPWithoutAListProvesNothingIfTheBackendGivesNone",
		},
		{
			"absence needs a value of every candidate",
			"len(serverValues(m, server.Identity)) == 0", "false",
			"TestASearchProvesAbsenceOnlyIfEveryCandidateHasAValue/one_lacks",
		},
		{"a short name forbids absence", "!slices.Contains(used, mapper.ByShortName)", "false", "TestMatching"},
	},
	"internal/cloud/match.go": {
		{"the filter is only a hint", "!matches(m, values, record.Identity)", "false", "TestNames/near_matches"},
		{"one server twice is one", "a.ID.Equal(b.ID)", "false", "TestOneServerTwiceIsOneMatch"},
		{"an ending server is not bound", "case «server.State.Ending()»:", "false", "TestMatching"},
		{"cluster tags", "!s.inCluster(server)", "false", "TestMatching"},
	},
	"internal/cloud/matcher.go": {
		{"a name may end in a dot", `strings.TrimSuffix(name, ".")`, "name", "TestAServersNameMayEndInADot"},
		{
			"a node's name may be its IP",
			"ips = appendIP(ips, node.Name)", leftOut, "TestANodeNamedByItsIPMatchesByIP",
		},
	},
	"internal/cloud/machine.go": {
		{
			"a placeholder is no system UUID",
			"if «isPlaceholder» {", "false", "TestAPlaceholderDoesNotStandInTheWayOfBinding",
		},
		{
			"a system UUID has two byte orders",
			"hex.EncodeToString(raw)", "key", "TestASystemUUIDMatchesInEitherByteOrder",
		},
		{"another system UUID is another machine", "if «differ» {", "false", "TestWhatPeersShow"},
		{
			"the kubelet's system UUID overrules Replaced",
			"same && mapper.Reporting(node)", "false", "TestAKubeletWithTheServersSystemUUIDOverrulesReplaced",
		},
		{"Replaced is asked", "server.raw.replaced(node)", "false", "TestAReusedIDCountsAsNotFound"},
	},
	"internal/cloud/finder.go": {
		{"a provider ID never falls back to the name", `q.Node.Spec.ProviderID != ""`, "false", "TestMatching"},
		{
			"another codec's ID is refused",
			"err != nil || !ours.Equal(id)", "false", "TestForIDRefusesAnotherCodecsID",
		},
	},
	"instances/match.go": {
		{
			"a reused list binds by more than a name",
			"server != nil && server.IsConfirmedBy(s.node)", "server != nil", "TestAStaleList",
		},
		{
			"a system UUID needs no other part's answer",
			"m.server != nil && m.server.HasUUIDOf(s.node)", "false", "TestASystemUUIDNeedsNoOtherPartsAnswer",
		},
		{
			"namesakes across parts are ambiguous",
			"len(found) > 1", "false", "TestANodeWithoutAnIDIsAskedOfEveryPart/ambiguous",
		},
		{
			"a failing part blocks a match",
			"len(failed) > 0", "false", "TestANodeWithoutAnIDIsAskedOfEveryPart/a_failing_part",
		},
		{
			"no node gets an ID that two parts parse",
			"len(found) == 1 && len(e.owners(found[0].server.ID.String())) > 1", "false",
			"TestNoNodeIsBoundToAnIDThatTwoPartsClaim",
		},
		{
			"an old list says nothing about a silent node",
			"s.isAbsent() && «mapper.Reporting(s.node)»", "true", "TestAnOldListIsNoEvidence",
		},
	},
	"instances/metadata.go": {
		{
			"an unmanaged node keeps its taint",
			"!a.IsStuck(a.node)", "true", "TestNotOurs/uninitialized_taint",
		},
		{"a replaced Node's answer is dropped", "en.isDeleted()", "false", "TestAReplacedNodeGetsNoMetadata"},
		{
			"a server in use is not given to a clone",
			"holder != nil", "false", "TestOfTwoJoiningNodesTheFirstGetsTheServer",
		},
		{
			"but to the node of its name",
			"server.HasNameOf(node)", "false", "TestAServerInUseIsGivenToTheNodeOfItsName",
		},
		{
			"a silent node's server is given",
			"mapper.Reporting(other.node)", "true", "TestASilentNodesServerIsGivenToItsNewNode",
		},
		{"the first node keeps the server", "&& «cameFirst»", "true", "TestOfTwoJoiningNodesTheFirstGetsTheServer"},
	},
}
