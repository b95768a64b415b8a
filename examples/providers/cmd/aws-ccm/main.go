// Command aws-ccm is a cloud controller manager for Amazon EC2.
package main

import (
	"github.com/instancekit/instancekit/examples/providers/aws"
	"github.com/instancekit/instancekit/instances/ccm"
)

func main() { ccm.Main(aws.Provider) }
