package ccm

import (
	"context"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/component-base/featuregate"
	controllerapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/pkg/clientbuilder"

	"github.com/instancekit/instancekit/mapper"
)

func TestControllersGetTheClientsThatUpstreamsGet(t *testing.T) {
	builder := func(host string) clientbuilder.ControllerClientBuilder {
		return clientbuilder.SimpleControllerClientBuilder{ClientConfig: &rest.Config{Host: host + ".invalid"}}
	}
	completed := (&config.Config{}).Complete()
	completed.ClientBuilder = builder("configured")

	var got string
	start := func(_ context.Context, _ Setup[struct{}], _ *mapper.Mapper[int], cluster Cluster) error {
		got = cluster.Config.Host
		return nil
	}
	check := func(want string) {
		t.Helper()
		run := new(session[struct{}, int]).host("own", start).Constructor(app.ControllerInitContext{}, completed, nil)
		_, _, err := run(t.Context(), controllerapp.ControllerContext{ClientBuilder: builder("gated")})
		if err != nil || got != want+".invalid" {
			t.Errorf("the client is for %s (%v), want the %s one", got, err, want)
		}
	}
	check("configured")

	// k8s.io before v0.38 lacks the gate, and the process's own set of gates is closed to new ones.
	mutable, readOnly := utilfeature.DefaultMutableFeatureGate, utilfeature.DefaultFeatureGate
	t.Cleanup(func() { utilfeature.DefaultMutableFeatureGate, utilfeature.DefaultFeatureGate = mutable, readOnly })
	gates := featuregate.NewFeatureGate()
	utilruntime.Must(gates.Add(map[featuregate.Feature]featuregate.FeatureSpec{"LeaderElectionRecovery": {}}))
	utilfeature.DefaultMutableFeatureGate, utilfeature.DefaultFeatureGate = gates, gates
	check("configured")

	utilruntime.Must(gates.Set("LeaderElectionRecovery=true"))
	check("gated")
}
