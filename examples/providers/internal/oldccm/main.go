// Command oldccm is the CCM that a cluster has before its migration, for an end-to-end test. It is
// written on upstream's packages alone, for the mock of DigitalOcean.
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"
	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/cli"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/klog/v2"
)

func main() {
	client, err := godo.New(&http.Client{},
		godo.SetBaseURL(os.Getenv("DO_OVERRIDE_URL")),
		godo.SetRequestHeaders(map[string]string{"Authorization": "Bearer " + os.Getenv("DO_ACCESS_TOKEN")}))
	if err != nil {
		klog.Fatal(err)
	}
	flags, err := options.NewCloudControllerManagerOptions()
	if err != nil {
		klog.Fatal(err)
	}

	initCloud := func(*config.CompletedConfig) cloudprovider.Interface { return cloud{client.Droplets} }
	os.Exit(cli.Run(app.NewCloudControllerManagerCommand(flags, initCloud, app.DefaultInitFuncConstructors,
		names.CCMControllerAliases(), cliflag.NamedFlagSets{}, make(chan struct{}))))
}

type cloud struct{ droplets godo.DropletsService }

func (cloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}

func (cloud) ProviderName() string                             { return "digitalocean" }
func (cloud) HasClusterID() bool                               { return true }
func (c cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c, true }
func (cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) { return balancer{}, true }
func (cloud) Instances() (cloudprovider.Instances, bool)       { return nil, false }
func (cloud) Zones() (cloudprovider.Zones, bool)               { return nil, false }
func (cloud) Routes() (cloudprovider.Routes, bool)             { return nil, false }
func (cloud) Clusters() (cloudprovider.Clusters, bool)         { return nil, false }

// droplet returns nil if the node has none.
func (c cloud) droplet(ctx context.Context, node *v1.Node) (*godo.Droplet, error) {
	if node.Spec.ProviderID == "" {
		named, _, err := c.droplets.ListByName(ctx, node.Name, nil)
		if err != nil || len(named) == 0 {
			return nil, err
		}
		return &named[0], nil
	}

	id, err := strconv.Atoi(strings.TrimPrefix(node.Spec.ProviderID, "digitalocean://"))
	if err != nil {
		return nil, err
	}
	droplet, response, err := c.droplets.Get(ctx, id)
	if response != nil && response.StatusCode == http.StatusNotFound {
		return nil, nil
	}
	return droplet, err
}

func (c cloud) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	droplet, err := c.droplet(ctx, node)
	return droplet != nil, err
}

func (c cloud) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	droplet, err := c.droplet(ctx, node)
	return droplet != nil && droplet.Status == "off", err
}

func (c cloud) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	droplet, err := c.droplet(ctx, node)
	if err != nil {
		return nil, err
	}
	if droplet == nil {
		return nil, cloudprovider.InstanceNotFound
	}

	private, err := droplet.PrivateIPv4()
	return &cloudprovider.InstanceMetadata{
		ProviderID:   fmt.Sprint("digitalocean://", droplet.ID),
		InstanceType: droplet.SizeSlug,
		Region:       droplet.Region.Slug,
		NodeAddresses: []v1.NodeAddress{
			{Type: v1.NodeHostName, Address: droplet.Name},
			{Type: v1.NodeInternalIP, Address: private},
		},
		AdditionalLabels: map[string]string{"initialized-by": "oldccm"},
	}, err
}
