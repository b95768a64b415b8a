package e2e

// This file follows the three cases of docs/troubleshooting.md.

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const troubleshooting = "docs/troubleshooting.md"

func TestAnOperatorEndsTheWaitOfADeletedPool(t *testing.T) {
	c := newCluster(t)
	inv, _ := c.twoZones("missInterval: 500ms")
	c.kubectl("", "label", "nodes", "web-1", "web-2", "pool=web")
	inv.emptyZone()
	c.waitDeadline("web-1")

	c.mentions(c.follow(troubleshooting, "pool=web"), "NoWitness", "delete these Nodes if their servers were meant to go", "NotReady")
	if c.kept("other"); c.node("web-1") != nil || c.node("web-2") != nil {
		t.Error("a Node of the pool is still there")
	}
}

func TestAnOperatorCorrectsTheConfig(t *testing.T) {
	c := newCluster(t)
	inv := c.inventory("web-1", "web-2")
	c.join("web-1", "example://id-web-1")
	c.join("web-2", "example://id-web-2")
	c.setReady("web-1", v1.ConditionUnknown)

	c.must(os.CopyFS(filepath.Join(c.dir, "deploy"), os.DirFS("../ccm/deploy")))
	c.must(os.Rename(filepath.Join(c.dir, "servers.yaml"), filepath.Join(c.dir, "deploy/servers.yaml")))
	c.write("deploy/strangers.yaml", "servers: [{id: stranger, name: stranger, state: running}]")
	inv.config = c.write("deploy/config.yaml", "inventory: strangers.yaml\n"+shortWaits)
	ccm := inv.start()
	c.waitProblem("web-1", "NoWitness")
	c.waitProblem("web-2", "KubeletReporting")

	c.install("ccm", `exec '`+bin+`/ccm' "$@"`)
	c.install("editor", `sed -i.old s/strangers/servers/ "$1"`)
	out := c.follow(troubleshooting, "rollout restart", "EDITOR=editor")
	c.mentions(out, "no Node goes while that lasts", "web-1   present", "web-2   present", "example-ccm restarted")

	t.Log("the new pod gets the files that were applied")
	ccm.kill()
	c.kubectl("", "delete", "-n", "kube-system", "lease", ourLease) // The test need not wait for it to expire.
	applied, err := c.client.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "example-ccm", metav1.GetOptions{})
	c.must(err)
	c.write("pod/servers.yaml", applied.Data["servers.yaml"])
	inv.config = c.write("pod/config.yaml", applied.Data["config.yaml"])
	inv.start()
	for name := range inv.servers {
		c.waitInitialized(name)
		c.waitProblem(name, "")
	}
}

// restartKubelet stands in for ssh. It takes as long as an operator does to type the next command.
const restartKubelet = `test "$*" = "web-1 sudo systemctl restart kubelet"
kubectl create -f - <<END
apiVersion: v1
kind: Node
metadata: {name: web-1}
spec:
  taints: [{key: ` + uninitialized + `, value: "true", effect: NoSchedule}]
END
kubectl wait node web-1 --timeout=2m '--for=jsonpath={.spec.providerID}'`

func TestAServerThatIsRecreatedUnderItsName(t *testing.T) {
	c := newCluster(t)
	// Misses alone would take 20 minutes.
	inv, _ := c.twoZones("missInterval: 10m")

	t.Log("the old Node goes before the new kubelet starts")
	c.setReady("web-2", v1.ConditionUnknown)
	inv.edit("web-2", "id-web-2", "id-new")
	c.waitDeleted("web-2")
	c.join("web-2", "")
	c.mentions(summary(c.waitInitialized("web-2")), "example://id-new ")

	t.Log("the new kubelet is quicker, and takes the old Node over")
	const uuid = "11223344-5566-7788-99aa-bbccddeeff00"
	inv.edit("web-1", "id-web-1", "id-quick, systemUUID: "+uuid)
	c.kubectl("", "patch", "node", "web-1", "--subresource=status", "-p", `{"status": {"nodeInfo": {"systemUUID": "`+uuid+`"}}}`)
	c.mentions(c.waitProblem("web-1", "TakenOver").Message, "example://id-quick")

	c.install("ssh", restartKubelet)
	out := c.follow(troubleshooting, "kubectl drain")
	if c.mentions(out, "TakenOver", "delete the Node"); !strings.HasSuffix(out, "\nexample://id-quick") {
		t.Errorf("the last command does not print the new server's ID:\n%s", out)
	}
}
