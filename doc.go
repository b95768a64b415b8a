// Package instancekit is a set of building blocks for Kubernetes' cloudprovider.InstancesV2.
//
// That is the interface through which a cloud controller manager tells Kubernetes about the
// server under each Node. You write a small backend over your cloud's SDK, and package instances
// wraps it in an InstancesV2, the adapter. The adapter does not delete a Node on weak evidence,
// and reads servers by the page instead of one request per node.
//
// This package holds no code. Start with instances, or with docs/walkthrough.md.
//
//	instances                    the adapter, and the interface of a backend
//	instances/ccm                a whole cloud controller manager around the adapter
//	instances/backendtest        the conformance suite for a backend
//	instances/observe            metrics and Node events
//	instances/nodeaddr           which addresses a node gets, in what order
//	instances/nodesync           a controller that keeps Nodes' labels and taints up to date
//	mapper                       what a backend implements, and look-ups for load balancer code
//	mapper/restapi               JSON over HTTP, for a cloud without an SDK
//	mapper/nodegroup             groups of servers, and cluster validation
//	mapper/nodegroup/clusterapi  groups declared by Cluster API objects
//	providerid                   reading and writing provider IDs
//	topology                     regions, zones and valid label values
//	fake                         an in-memory cloud and a Node builder, for tests
//	fake/fakecluster             Kubernetes' own cloud controllers, in process
package instancekit
