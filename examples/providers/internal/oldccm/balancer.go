package main

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// A balancer prints the provider IDs that it would send a Service's traffic to.
type balancer struct{}

func (balancer) GetLoadBalancerName(_ context.Context, _ string, service *v1.Service) string {
	return service.Name
}

func (balancer) GetLoadBalancer(
	_ context.Context, _ string, service *v1.Service,
) (*v1.LoadBalancerStatus, bool, error) {
	return &service.Status.LoadBalancer, len(service.Status.LoadBalancer.Ingress) > 0, nil
}

func (b balancer) EnsureLoadBalancer(
	ctx context.Context, cluster string, service *v1.Service, nodes []*v1.Node,
) (*v1.LoadBalancerStatus, error) {
	status := &v1.LoadBalancerStatus{Ingress: []v1.LoadBalancerIngress{{Hostname: service.Name + ".lb.example"}}}
	return status, b.UpdateLoadBalancer(ctx, cluster, service, nodes)
}

func (balancer) UpdateLoadBalancer(_ context.Context, _ string, service *v1.Service, nodes []*v1.Node) error {
	var targets []string
	for _, node := range nodes {
		if node.Spec.ProviderID != "" {
			targets = append(targets, node.Spec.ProviderID)
		}
	}
	slices.Sort(targets)
	_, err := fmt.Println("balancing", service.Name, "over", targets)
	return err
}

func (balancer) EnsureLoadBalancerDeleted(_ context.Context, _ string, service *v1.Service) error {
	_, err := fmt.Println("no longer balancing", service.Name)
	return err
}
