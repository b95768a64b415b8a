package mutation

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var mutate = flag.Bool("mutate", false, "run the tests without each rule; otherwise only check that each rule is where the table says")

const (
	deletion = "instances/deletion.go"
	decide   = "instances/decide.go"
	witness  = "instances/witness.go"
	table    = "instances/table.go"
	history  = "instances/history.go"
	match    = "mapper/match.go"
	question = "mapper/question.go"
	request  = "mapper/request.go"
	cache    = "mapper/cache.go"
)

// Each rule is taken out by replacing its code, which is in its file once.
var rules = []struct{ name, file, code, without string }{
	{"only a look-up by ID can say not found", request, "op != OpLookupByID || errors.Is(err, ErrThrottled)", "false"},
	{"another server is no answer", question, "err == nil && !found.ID.Equal(id)", "false"},
	{"a cache cannot prove termination", question, "server.State != StateTerminated && ", ""},
	{"a list for a direct read is fresh", question, "q.listAfter(q.ctx, q.asked)", "q.listAfter(q.ctx, 0)"},
	{"a reused ID is not found", question, "if q.checker.Replaced(q.node, server.Raw)", "if false"},
	{"excluded nodes are left alone", decide, `by := i.exclusion(node); by != ""`, `by := ""; false`},
	{"a terminated server needs a silent kubelet", deletion, "case mapper.Reporting(node) && terminated:", "case terminated: return hold{}\ncase false:"},
	{"a missing server needs a silent kubelet", deletion, "case mapper.Reporting(node):", "case false:"},
	{"Ready False is reporting", "mapper/node.go", " || ready.Status == v1.ConditionFalse", ""},
	{"never", deletion, "case d.Never:", "case false:"},
	{"claim", deletion, `node.Spec.ProviderID == "" && !mapper.Uninitialized(node) && !d.Unclaimed`, "false"},
	{"age", deletion, "d.MinNodeAge > 0 && now.Before(oldAt)", "false"},
	{"the lister has synced", "instances/informer.go", "s == nil || s.synced()", "true"},
	{"a reporting witness holds", witness, "w.reporting || ", ""},
	{"a failing witness holds", witness, "!errors.Is(err, mapper.ErrNotFound)", "errors.Is(nil, mapper.ErrNotFound)"},
	{"silent witnesses hold for a time", deletion, "if s == blindOrDead", "if false"},
	{"witnesses come from the zone", witness, "scope{zone: node.Labels[v1.LabelTopologyZone]}", "scope{}"},
	{"or else from anywhere", witness, "if !inZone", "if !inZone && false"},
	{"a silent zone looks elsewhere too", witness, "elsewhere == blind", "elsewhere == blind && false"},
	{"witnesses are read directly", witness, "mapper.Proof", "mapper.Poll"},
	{"reporting witnesses come first", table, "to.rank = reportingWitness", "to.rank = missingWitness"},
	{"missing witnesses come last", table, "to.rank = missingWitness", "to.rank = silentWitness"},
	{"a node is not its own witness", table, "r.name != except", "true"},
	{"one sight vouches for one miss", witness, "min(5*time.Second, d.MissInterval/2)", "5 * time.Second"},
	{"three misses", deletion, "e.misses < d.Misses", "false"},
	{"misses are apart", deletion, "!start.Before(e.lastMiss.Add(d.MissInterval))", "true"},
	{"a hit starts again", decide, "h.found(start)", ""},
	{"an error starts again", history, "trouble{since: t.since, last: d,", "trouble{evidence: t.evidence, since: t.since, last: d,"},
	{"blindness starts again", deletion, "return evidence{}, hold", "return e, hold"},
	{"silent blindness starts again", deletion, "return evidence{blindSince: e.blindSince}", "return e"},
	{"a report starts again", table, "r.reporting != reporting || ", ""},
	{"a slow miss does not outrank a later hit", decide, "counts && start.Before(h.cleared)", "false"},
	{"a new Node has no history", table, "r.history = history{}", ""},
	{"the Node is still the same", deletion, "current.UID != asked.UID, ", ""},
	{"the Node has the same provider ID", deletion, ", current.Spec.ProviderID != asked.Spec.ProviderID", ""},
	{"the Node is still silent", deletion, "case mapper.Reporting(current):", "case false:"},

	{"a provider ID never falls back to the name", "mapper/adapter.go", `if node.Spec.ProviderID == ""`, `if _, err := m.ask(ctx, node, Proof).match(); err == nil || node.Spec.ProviderID == ""`},
	{"the filter is only a hint", match, "matcher.searches() && !matcher.matches(offered, server.Identity)", "false"},
	{"an ending server is not bound", match, "case server.State.Ending():", "case false:"},
	{"cluster tags", match, "!q.options.inCluster(server.Tags)", "false"},
	{"one server twice is one", match, "return a.ID.Equal(b.ID)", "return false"},
	{"ensure one", match, "len(servers) > 1", "false"},
	{"a stopped server is not bound to a reporting node", match, "server.State == StateStopped && Reporting(q.node)", "false"},
	{"the ID reads back", match, "err != nil || !back.Equal(server.ID)", "err != nil && back.Equal(server.ID)"},
	{"a joining node needs a read newer than itself", question, "q.seen = m.cache.firstSeen(node.UID, q.asked)", ""},
	{"a slow list does not overwrite a newer read", cache, " && r.began <= list.began", ""},
	{"nor once that read is stale", cache, "if c.underWay == 0", "if true"},
	{"a replaced Node's answer is dropped", decide, "i.source.Load().superseded(node)", "false"},
	{"an unmanaged node keeps its taint", "instances/instances.go", " && !mapper.Uninitialized(node)", ""},
}

var failedTest = regexp.MustCompile(`(?m)^--- FAIL: (\S+)`)

func TestEveryRuleIsTested(t *testing.T) {
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			path := filepath.Join(root, rule.file)
			source, err := os.ReadFile(path)
			if n := strings.Count(string(source), rule.code); err != nil || n != 1 {
				t.Fatalf("%s has %q %d times (%v); update the table, and run make mutate", rule.file, rule.code, n, err)
			}
			if !*mutate {
				return
			}
			t.Parallel()
			command := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay(t, path, strings.Replace(string(source), rule.code, rule.without, 1)),
				"-vet=off", "-failfast", "-skip", "Budget|Memory|Overhead", "./mapper", "./instances")
			command.Dir = root
			out, _ := command.CombinedOutput() // a failure to build must not count
			if failed := failedTest.FindSubmatch(out); failed != nil {
				t.Logf("caught by %s", failed[1])
			} else {
				t.Errorf("no test fails without it:\n%s", out)
			}
		})
	}
}

// overlay returns a file that makes the go command see other content at path.
func overlay(t *testing.T, path, content string) string {
	dir := t.TempDir()
	mutant, file := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	table, _ := json.Marshal(map[string]map[string]string{"Replace": {path: mutant}}) // strings always marshal
	for name, data := range map[string][]byte{mutant: []byte(content), file: table} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return file
}
