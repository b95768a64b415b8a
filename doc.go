// Package instancekit is a set of building blocks for Kubernetes' cloudprovider.InstancesV2.
//
// A provider writes one small backend over its own SDK. It gets an InstancesV2 that does
// not delete a node on weak evidence, and whose look-ups cost pages of servers rather than
// requests per node. This package holds no code; start with instances.
//
//	instances                    the adapter: verdicts, deletion rules, metadata
//	instances/ccm                a whole cloud controller manager around the adapter
//	instances/backendtest        the conformance suite for a backend
//	instances/observe            metrics and Node events
//	instances/nodeaddr           which addresses a node gets, in what order
//	instances/nodesync           a controller that keeps Nodes true to their servers
//	mapper                       from a node to exactly one server, cheaply
//	mapper/restapi               JSON over HTTP, for a cloud without an SDK
//	mapper/nodegroup             groups of servers, and cluster validation
//	mapper/nodegroup/clusterapi  groups declared by Cluster API objects
//	providerid                   reading and writing provider IDs
//	topology                     regions, zones and valid label values
//	fake                         an in-memory cloud and a Node builder, for tests
//	fake/fakecluster             Kubernetes' own cloud controllers, in process
package instancekit
