package deploy_test

import (
	"os"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestThePodToleratesTheTaintsThatWaitForIt(t *testing.T) {
	data, err := os.ReadFile("deployment.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var deployment appsv1.Deployment
	if err := yaml.UnmarshalStrict(data, &deployment); err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct {
		key    string
		effect v1.TaintEffect
		want   bool
	}{
		{"node.cloudprovider.kubernetes.io/uninitialized", v1.TaintEffectNoSchedule, true},
		{"node.kubernetes.io/not-ready", v1.TaintEffectNoSchedule, true},
		{"node.kubernetes.io/network-unavailable", v1.TaintEffectNoSchedule, true},
		{"node.cluster.x-k8s.io/uninitialized", v1.TaintEffectNoSchedule, true},
		{"node.cilium.io/agent-not-ready", v1.TaintEffectNoSchedule, true},
		{"node.cilium.io/agent-not-ready", v1.TaintEffectNoExecute, true},
		{"karpenter.sh/unregistered", v1.TaintEffectNoExecute, true},
		{"ebs.csi.aws.com/agent-not-ready", v1.TaintEffectNoExecute, true},
		{"efs.csi.aws.com/agent-not-ready", v1.TaintEffectNoExecute, true},
		// The pod must leave a node that is drained or dead.
		{"node.kubernetes.io/unschedulable", v1.TaintEffectNoSchedule, false},
		{"node.kubernetes.io/unreachable", v1.TaintEffectNoExecute, false},
		{"node.kubernetes.io/not-ready", v1.TaintEffectNoExecute, false},
	} {
		got := slices.ContainsFunc(deployment.Spec.Template.Spec.Tolerations, func(o v1.Toleration) bool {
			fitsKey := o.Key == "" || o.Key == c.key
			return o.Operator == v1.TolerationOpExists && fitsKey && (o.Effect == "" || o.Effect == c.effect)
		})
		if got != c.want {
			t.Errorf("%s:%s is tolerated: %t, want %t", c.key, c.effect, got, c.want)
		}
	}
}
