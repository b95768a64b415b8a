package e2e

// moto is an EC2 that we did not write. It checks the backend against another reading of the API than our mock's.

import (
	"bytes"
	"encoding/xml"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
)

type moto struct {
	c   *cluster
	url string
}

type motoInstance struct {
	ID        string `xml:"instanceId"`
	DNSName   string `xml:"privateDnsName"`
	PrivateIP string `xml:"privateIpAddress"`
	PublicIP  string `xml:"ipAddress"`
	PublicDNS string `xml:"dnsName"`
}

func (c *cluster) startMoto() moto {
	var problem bytes.Buffer
	install := exec.CommandContext(c.Context(), "../../.ci/tool", "moto")
	install.Stderr = &problem
	dir, err := install.Output()
	if err != nil && os.Getenv("CI") == "" {
		c.Skip(&problem)
	}
	if err != nil {
		c.Fatalf("%v: %s", err, &problem)
	}

	program := filepath.Join(strings.TrimSpace(string(dir)), "moto_server")
	server := c.start(program, []string{"MOTO_EC2_LOAD_DEFAULT_AMIS=false"}, "--host=127.0.0.1", "--port=0")
	m := moto{c: c}
	c.eventually("moto prints its URL", func() bool {
		m.url = strings.TrimSpace(regexp.MustCompile(`http://127\.0\.0\.1:\d+\s`).FindString(server.log()))
		return m.url != ""
	})
	return m
}

func (m moto) post(path string, form url.Values) []byte {
	m.c.Helper()
	encoded := strings.NewReader(form.Encode())
	request, err := http.NewRequestWithContext(m.c.Context(), http.MethodPost, m.url+path, encoded)
	m.c.must(err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// moto reads the service and the region from this header, and checks no signature.
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/ec2/aws4_request")

	response, err := http.DefaultClient.Do(request)
	m.c.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		m.c.Fatalf("moto answers %v with %s, %v: %s", form, response.Status, err, body)
	}
	return body
}

func (m moto) launch(tagKey, tagValue string) motoInstance {
	m.c.Helper()
	var reply struct {
		Instance motoInstance `xml:"instancesSet>item"`
	}
	m.c.must(xml.Unmarshal(m.post("/", url.Values{
		"Action":                          {"RunInstances"},
		"ImageId":                         {"ami-12345678"},
		"MinCount":                        {"1"},
		"MaxCount":                        {"1"},
		"InstanceType":                    {"m5.large"},
		"Placement.AvailabilityZone":      {"eu-west-1b"},
		"TagSpecification.1.ResourceType": {"instance"},
		"TagSpecification.1.Tag.1.Key":    {tagKey},
		"TagSpecification.1.Tag.1.Value":  {tagValue},
	}), &reply))
	return reply.Instance
}

func (m moto) change(action string, instance motoInstance) {
	m.c.Helper()
	m.post("/", url.Values{"Action": {action}, "InstanceId.1": {instance.ID}})
}

// summary is what [summary] should give for the instance's Node.
func (i motoInstance) summary() string {
	return "aws:///eu-west-1b/" + i.ID + " m5.large eu-west-1 eu-west-1b [" +
		"{InternalIP " + i.PrivateIP + "} {ExternalIP " + i.PublicIP + "} " +
		"{InternalDNS " + i.DNSName + "} {Hostname " + i.DNSName + "} {ExternalDNS " + i.PublicDNS + "}]"
}

func TestAWSAgainstMoto(t *testing.T) {
	c := newCluster(t)
	ec2 := c.startMoto()
	config := c.write("config.yaml", "region: eu-west-1\nclusterID: prod\nendpoint: "+ec2.url+"\n"+shortWaits)

	t.Log("an instance vanishes, which in moto takes a reset")
	vanished := ec2.launch("kubernetes.io/cluster/prod", "owned")
	c.startCCM("aws-ccm", "aws", config, awsKeys...)
	c.join(vanished.DNSName, "")
	c.waitInitialized(vanished.DNSName)
	c.setReady(vanished.DNSName, v1.ConditionUnknown)
	ec2.post("/moto-api/reset", nil)

	t.Log("nodes are initialized by DNS name, by an ID as their name, and by provider ID")
	byName := ec2.launch("kubernetes.io/cluster/prod", "owned")
	namedByID := ec2.launch("KubernetesCluster", "prod")
	untagged := ec2.launch("KubernetesCluster", "test")
	c.join(byName.DNSName, "")
	c.join(namedByID.ID, "")
	c.join("by-id", "aws:///eu-west-1b/"+untagged.ID)
	c.mentions(summary(c.waitInitialized(byName.DNSName)), byName.summary())
	c.mentions(summary(c.waitInitialized(namedByID.ID)), namedByID.summary())
	c.mentions(summary(c.waitInitialized("by-id")), untagged.summary())
	c.waitDeleted(vanished.DNSName)

	t.Log("the list has the instances with either tag, and no other")
	args := []string{"validate", "--cloud-config", config, "--kubeconfig", c.admin}
	out, errs, _ := c.run("aws-ccm", awsKeys, args...)
	c.mentions(out+errs, "3 nodes, 0 failures, 1 warning", untagged.ID+" is not in the list")

	t.Log("a stopped instance's Node is tainted, and a terminated one's is deleted")
	c.setReady(byName.DNSName, v1.ConditionUnknown)
	ec2.change("StopInstances", byName)
	c.eventually("it is tainted", func() bool { return c.tainted(byName.DNSName, shutdown) })
	ec2.change("TerminateInstances", byName)
	c.waitDeleted(byName.DNSName)
	c.kept(namedByID.ID)
	c.kept("by-id")
}
