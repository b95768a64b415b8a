package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/examples/providers/mock"
)

func TestProviders(t *testing.T) {
	for _, p := range []struct {
		program, name, config, want string
		mock                        func(testing.TB) *mock.API
		env                         []string
	}{
		{"aws-ccm", "aws", "region: eu-west-1\nclusterID: prod\n", "aws:///eu-west-1b/%s m5.large eu-west-1 eu-west-1b", mock.EC2,
			[]string{"AWS_ACCESS_KEY_ID=" + mock.AccessKey, "AWS_SECRET_ACCESS_KEY=" + mock.Token}},
		{"cloudscale-ccm", "cloudscale", "", "cloudscale://%s flex-4-2 rma rma1", mock.Cloudscale, []string{"CLOUDSCALE_API_TOKEN=" + mock.Token}},
		{"digitalocean-ccm", "digitalocean", "", "digitalocean://%s s-2vcpu-4gb fra1 ", mock.DigitalOcean, []string{"DO_ACCESS_TOKEN=" + mock.Token}},
		{"equinix-ccm", "equinixmetal", "project: " + mock.Project + "\n", "equinixmetal://%s c3.small.x86 da ", mock.Equinix, []string{"METAL_API_KEY=" + mock.Token}},
	} {
		t.Run(p.name, func(t *testing.T) {
			c := newCluster(t)
			api := p.mock(t)
			tags := map[string]string{"KubernetesCluster": "prod"}
			id := api.Add(mock.Machine{Name: "worker", Tags: tags})
			api.Add(mock.Machine{Name: "witness", Tags: tags})
			ccm := c.startCCM(p.program, p.name, c.write("config.yaml", p.config+"endpoint: "+api.URL+"\n"+shortWaits), p.env...)

			c.join("worker", "")
			c.join("witness", "")
			c.mentions(summary(c.waitInitialized("worker")), fmt.Sprintf(p.want, id), "{InternalIP 10.0.0.1}")
			c.waitInitialized("witness")

			c.must(api.Stop(id))
			c.setReady("worker", v1.ConditionUnknown)
			c.eventually("it is tainted", func() bool { return c.tainted("worker", shutdown) })

			restore := api.Break(401)
			event := c.waitEvent("worker", "LookupFailed")
			if log := ccm.log(); strings.Contains(log+event.Message, mock.Token) || !strings.Contains(log, "401") {
				t.Errorf("want the 401 in the log, and the token nowhere:\n%s\n%s", event.Message, log)
			}
			restore()

			c.must(api.Delete(id))
			c.waitDeleted("worker")
			c.kept("witness")
		})
	}
}
