package aws

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/go-logr/logr"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/examples/providers/internal/ccmtest"
	"github.com/instancekit/instancekit/examples/providers/mock"
	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/instances/backendtest"
	"github.com/instancekit/instancekit/mapper"
)

func TestMain(m *testing.M) {
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		panic(err)
	}
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

var clusterTag = map[string]string{"kubernetes.io/cluster/prod": "owned"}

func mockSDK() aws.Config {
	static := credentials.NewStaticCredentialsProvider(mock.AccessKey, mock.Token, "")
	return aws.Config{Region: "eu-west-1", Credentials: static}
}

func connect(api *mock.API, nameTag bool, o instances.Options) (backend, instances.Options) {
	sdk := mockSDK()
	return newBackend(sdk, Config{Region: sdk.Region, ClusterID: "prod", NameTag: nameTag, Endpoint: api.URL}, o)
}

func open(tb testing.TB, api *mock.API, nameTag bool, o instances.Options) cloudprovider.InstancesV2 {
	tb.Helper()
	b, o := connect(api, nameTag, o)
	adapter, err := instances.New(b, ids, o)
	if err != nil {
		tb.Fatal(err)
	}
	return adapter
}

func TestConformance(t *testing.T) {
	for name, nameTag := range map[string]bool{"private DNS name": false, "Name tag": true} {
		t.Run(name, func(t *testing.T) {
			api := mock.EC2(t)
			h := api.Harness(ids, func(name string) mock.Machine {
				if nameTag {
					return mock.Machine{Name: "ip-10-0-0-1", Tags: map[string]string{"Name": strings.ToUpper(name), "KubernetesCluster": "prod"}}
				}
				return mock.Machine{Name: name, Tags: clusterTag}
			})
			var b backend
			b, h.Options = connect(api, nameTag, instances.Options{})
			backendtest.Run(t, b, ids, h)
			ccmtest.ExpectStatuses(t, b, h)
		})
	}
}

func TestAnswers(t *testing.T) {
	api := mock.EC2(t)
	api.Add(mock.Machine{Name: "web", Status: "terminated", Tags: clusterTag})
	id := api.Add(mock.Machine{Name: "web", Tags: map[string]string{"KubernetesCluster": "prod", "Name": "frontend"}})
	other := api.Add(mock.Machine{Name: "web", Tags: map[string]string{"KubernetesCluster": "test"}})
	adapter := open(t, api, false, instances.Options{})
	mock.Expect(t, adapter, map[*v1.Node]string{
		fake.Node("web"): "shutdown=false id=aws:///eu-west-1b/" + id + " type=m5.large region=eu-west-1 zone=eu-west-1b " +
			"[{InternalIP 10.0.0.2} {InternalDNS web} {Hostname web}] map[topology.k8s.aws/zone-id:euw1-az2]",
		fake.Node("frontend"):                  "gone",
		fake.Node("n", fake.ProviderID(other)): "id=" + other,
	})
	api.Requests()
	mock.Expect(t, adapter, map[*v1.Node]string{
		fake.Node("n", fake.ProviderID("aws:///eu-west-1b/x1/fargate-ip-10-0-1-2.eu-west-1.compute.internal")): "shutdown=false id= ",
		fake.Node("fargate-ip-10-0-1-2.eu-west-1.compute.internal"):                                            "shutdown=false id= ",
	})
	if n := api.Requests(); n != 0 {
		t.Errorf("%d requests about Fargate nodes", n)
	}
}

func TestMatchingByIP(t *testing.T) {
	api := mock.EC2(t)
	api.Add(mock.Machine{Name: "other", Tags: clusterTag})
	id := api.Add(mock.Machine{
		Name:       "web",
		Tags:       clusterTag,
		PublicIPv4: "192.0.2.1",
		NICs: []mock.NIC{
			{IPv4: []string{"10.1.0.1", "10.1.0.2"}, IPv6: []string{"2001:db8::1"}},
			{Index: 1, IPv4: []string{"10.2.0.1"}},
			{Index: 2, IPv4: []string{"10.3.0.1"}, Detaching: true},
		},
	})

	byIP := instances.Options{Matchers: []mapper.Matcher{mapper.ByIP}}
	byIP.Addresses.Families = []v1.IPFamily{v1.IPv4Protocol, v1.IPv6Protocol}
	found := "id=aws:///eu-west-1b/" + id
	mock.Expect(t, open(t, api, false, byIP), map[*v1.Node]string{
		fake.Node("n", fake.NodeIP("10.1.0.2")):    found,
		fake.Node("n", fake.NodeIP("10.2.0.1")):    found,
		fake.Node("n", fake.NodeIP("10.3.0.1")):    "gone",
		fake.Node("n", fake.NodeIP("192.0.2.1")):   found,
		fake.Node("n", fake.NodeIP("2001:db8::1")): found,
	})
}

func TestAnotherReplyThanEC2sProvesNothing(t *testing.T) {
	for body, want := range map[string]string{
		"":                                  "error",
		"\n":                                "error",
		"OK":                                "error",
		"{}":                                "error",
		"<html><body>Sign in</body></html>": "error",
		"<DescribeVpcsResponse><vpcSet/></DescribeVpcsResponse>":                   "error",
		"<Response><Errors><Error><Code>X</Code></Error></Errors></Response>":      "error",
		"<DescribeInstancesResponse><reservationSet>":                              "error",
		"<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>": "gone",
	} {
		t.Run(body, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, body)
			}))
			defer server.Close()

			for _, nameTag := range []bool{false, true} {
				mock.Expect(t, open(t, &mock.API{URL: server.URL}, nameTag, instances.Options{}), map[*v1.Node]string{
					fake.Node("by-id", fake.ProviderID("i-1")): want,
					fake.Node("by-name"):                       want,
				})
			}
		})
	}
}

func TestTheCreationTimeIsNotThatOfTheLastLaunch(t *testing.T) {
	api := mock.EC2(t)
	later := ccmtest.Created.Add(time.Hour)
	api.Add(mock.Machine{
		Tags:    clusterTag,
		Created: ccmtest.Created,
		Started: later,
		NICs:    []mock.NIC{{Index: 1, Attached: later}, {Index: 0}},
	})
	b, _ := connect(api, false, instances.Options{})
	ccmtest.ExpectCreated(t, b)
}
