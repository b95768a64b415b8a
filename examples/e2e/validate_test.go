package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
)

// validate runs the subcommand, and checks its exit code and findings, each "Kind name". It
// returns the groups' names.
func (c *cluster) validate(program string, args []string, wantCode int, failures, warnings []string) (groups []string) {
	c.Helper()
	out, errs, code := c.run(program, []string{"DO_ACCESS_TOKEN=" + mock.Token}, append([]string{"validate", "-o", "json"}, args...)...)
	var report struct{ Groups, Failures, Warnings []struct{ Kind, Name string } }
	if err := json.Unmarshal([]byte(out), &report); err != nil || code != wantCode {
		c.Fatalf("exit code %d, want %d; %v:\n%s\n%s", code, wantCode, err, out, errs)
	}
	names := func(items []struct{ Kind, Name string }) (names []string) {
		for _, item := range items {
			names = append(names, strings.TrimSpace(item.Kind+" "+item.Name))
		}
		return names
	}
	if !slices.Equal(names(report.Failures), failures) || !slices.Equal(names(report.Warnings), warnings) {
		c.Fatalf("want the failures %q and the warnings %q:\n%s", failures, warnings, out)
	}
	return names(report.Groups)
}

func TestValidateAKopsClusterOnDigitalOcean(t *testing.T) {
	c := newCluster(t)
	api := mock.DigitalOcean(t)
	boot := func(name, group string) string {
		tags := map[string]string{"KubernetesCluster": "prod-example-com"}
		if group != "" {
			tags["kops-instancegroup"] = group
		}
		return api.Add(mock.Machine{Name: name, Tags: tags})
	}
	config := c.write("config.yaml", "endpoint: "+api.URL+`
instances: {clusterTags: [KubernetesCluster=prod-example-com]}
nodeGroups:
  tag: kops-instancegroup
  declared:
  - {name: control-plane-1, role: control-plane, min: 1, max: 1}
  - {name: control-plane-2, role: control-plane, min: 1, max: 1}
  - {name: control-plane-3, role: control-plane, min: 1, max: 1}
  - {name: nodes-a, role: node, min: 2, max: 4}
  - {name: nodes-b, role: node, min: 1, max: 4}
`)
	c.startCCM("digitalocean-ccm", "digitalocean", config, "DO_ACCESS_TOKEN="+mock.Token)
	api.Add(mock.Machine{Name: "other", Tags: map[string]string{"KubernetesCluster": "test-example-com", "kops-instancegroup": "nodes-a"}})
	var last string
	for i, group := range []string{"control-plane-1", "control-plane-2", "control-plane-3", "nodes-a", "nodes-a", "nodes-b"} {
		last = boot(fmt.Sprint("n", i), group)
		c.join(fmt.Sprint("n", i), "")
		c.waitInitialized(fmt.Sprint("n", i))
	}
	args := []string{"--cloud-config", config, "--kubeconfig", c.admin}
	check := func(code int, failures, warnings []string) {
		c.Helper()
		c.validate("digitalocean-ccm", args, code, failures, warnings)
	}
	check(0, nil, nil)

	c.must(api.Delete(last))
	check(2, []string{"Group nodes-b"}, []string{"Node n5"})

	c.kubectl("", "delete", "node", "n5")
	check(2, []string{"Server digitalocean://" + boot("n6", "nodes-b")}, nil)

	c.join("n6", "")
	c.waitInitialized("n6")
	c.setReady("n6", v1.ConditionFalse)
	check(2, []string{"Node n6"}, nil)

	c.setReady("n6", v1.ConditionTrue)
	check(0, nil, []string{"Server digitalocean://" + boot("stray", "")})

	api.Break(500)
	out, errs, code := c.run("digitalocean-ccm", []string{"DO_ACCESS_TOKEN=" + mock.Token}, append([]string{"validate"}, args...)...)
	if c.mentions(errs, "listing servers", "500"); code != 1 || out != "" {
		t.Errorf("with a failing API: exit code %d, and the output %q", code, out)
	}
}

const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.cluster.x-k8s.io},
 spec: {group: cluster.x-k8s.io, scope: Namespaced, names: {plural: %[1]ss, kind: %[2]s},
  versions: [{name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

const machines = `
{apiVersion: v1, kind: Namespace, metadata: {name: a}}
{apiVersion: v1, kind: Namespace, metadata: {name: b}}
{API, kind: MachineDeployment, metadata: {name: web, namespace: a, labels: {tier: web}, annotations: {MIN: "1", MAX: "5"}}, spec: {clusterName: prod, replicas: 1}}
{API, kind: MachineSet, metadata: {name: web-1, namespace: a, ownerReferences: [{API, kind: MachineDeployment, name: web, uid: "1"}]}, spec: {clusterName: prod, replicas: 1}}
{API, kind: Machine, metadata: {name: m1, namespace: a, ownerReferences: [{API, kind: MachineSet, name: web-1, uid: "2"}]}, spec: {providerID: "example://1"}}
{API, kind: Machine, metadata: {name: pending, namespace: a, ownerReferences: [{API, kind: MachineSet, name: web-1, uid: "2"}]}}
{API, kind: MachinePool, metadata: {name: db, namespace: b, labels: {cluster.x-k8s.io/cluster-name: prod}}, spec: {replicas: 1, providerIDList: ["example://2"]}}
{API, kind: MachineSet, metadata: {name: bad, namespace: default, annotations: {MIN: "3", MAX: "2"}}, spec: {clusterName: test, replicas: 0}}`

func TestValidateClusterAPIGroups(t *testing.T) {
	for _, version := range []string{"v1beta1", "v1beta2"} {
		t.Run(version, func(t *testing.T) {
			c := newCluster(t)
			for _, kind := range []string{"MachineDeployment", "MachineSet", "MachinePool", "Machine"} {
				c.kubectl("---\n"+fmt.Sprintf(crd, strings.ToLower(kind), kind, version), "apply", "-f", "-")
			}
			c.kubectl("", "wait", "--for", "condition=Established", "crd", "--all")
			const bound = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-"
			c.kubectl(strings.NewReplacer("\n", "\n---\n", "API", "apiVersion: cluster.x-k8s.io/"+version, "MIN", bound+"min-size", "MAX", bound+"max-size").Replace(machines), "create", "-f", "-")

			c.write("servers.yaml", "servers: [{id: 1, name: n1, state: running}, {id: 2, name: n2, state: running}]")
			config := c.write("config.yaml", "inventory: servers.yaml")
			for _, id := range []string{"1", "2"} {
				c.join("n"+id, "example://"+id)
				c.kubectl("", "taint", "node", "n"+id, uninitialized+"-")
			}
			source := []string{"--kubeconfig", c.admin}
			check := func(specs string, code int, failures, warnings []string, groups ...string) {
				c.Helper()
				args := append([]string{"--cloud-config", config}, source...)
				for spec := range strings.FieldsSeq(specs) {
					args = append(args, "--node-group-auto-discovery", "clusterapi:"+spec)
				}
				if got := c.validate("ccm", args, code, failures, warnings); !slices.Equal(got, groups) {
					c.Fatalf("%s: got the groups %q, want %q", specs, got, groups)
				}
			}
			const web, db, bad = "MachineDeployment/a/web", "MachinePool/b/db", "MachineSet/default/bad"
			check("namespace=b", 0, nil, []string{"Server example://1"}, db)
			check("tier=web", 0, nil, []string{"Server example://2"}, web)
			check("clusterName=prod", 0, nil, nil, web, db)
			check("clusterName=prod tier=web namespace=a", 0, nil, nil, web, db)
			check("namespace=a namespace=b", 0, nil, nil, web, db)
			check("clusterName=prod clusterName=test", 2, []string{"Group " + bad}, nil, web, db, bad)

			c.kubectl("", "patch", "-n", "a", "machinedeployment", "web", "--type", "merge", "-p", `{"spec": {"replicas": 2}}`)
			source = []string{"--nodes", c.write("nodes.yaml", c.kubectl("", "get", "nodes", "-o", "yaml")), "--management-kubeconfig", c.admin}
			check("clusterName=prod", 2, []string{"Group " + web}, nil, web, db)
		})
	}
}
