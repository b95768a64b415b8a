package mock

import (
	"context"
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// Summary returns the three answers about a node as one line, for a test to compare.
func Summary(ctx context.Context, adapter cloudprovider.InstancesV2, node *v1.Node) string {
	exists, err := adapter.InstanceExists(ctx, node)
	if err != nil {
		return "error: " + err.Error()
	} else if !exists {
		return "gone"
	}
	shutdown, err := adapter.InstanceShutdown(ctx, node)
	if err != nil {
		return "error: " + err.Error()
	}
	m, err := adapter.InstanceMetadata(ctx, node)
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprintf("shutdown=%t id=%s type=%s region=%s zone=%s %v %v",
		shutdown, m.ProviderID, m.InstanceType, m.Region, m.Zone, m.NodeAddresses, m.AdditionalLabels)
}

// Expect checks that each node's [Summary] contains the text.
func Expect(t testing.TB, adapter cloudprovider.InstancesV2, want map[*v1.Node]string) {
	t.Helper()
	for node, text := range want {
		if got := Summary(t.Context(), adapter, node); !strings.Contains(got, text) || strings.Contains(got, Token) {
			t.Errorf("node %s %s:\n got %s\nwant %s", node.Name, node.Spec.ProviderID, got, text)
		}
	}
}
