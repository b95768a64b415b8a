package cloud

// This file tells whether a server is the machine that a Node's kubelet runs on.

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/instancekit/instancekit/internal/request"
	"github.com/instancekit/instancekit/mapper"
)

// placeholderUUID is what many boards report whose maker has set none.
const placeholderUUID = "03000200040005000006000700080009"

// uuidKey returns "" for the placeholders that firmware reports when it has no UUID.
func uuidKey(uuid string) string {
	key := strings.ToLower(strings.ReplaceAll(uuid, "-", ""))
	isPlaceholder := strings.Trim(key, "0") == "" || strings.Trim(key, "f") == "" ||
		slices.Contains(placeholderSpellings, key)
	if isPlaceholder {
		return ""
	}
	return key
}

var placeholderSpellings = uuidSpellings(placeholderUUID)

// uuidSpellings adds the form of firmware that swaps the bytes within each of the first three groups.
func uuidSpellings(key string) []string {
	raw, err := hex.DecodeString(key)
	if err != nil || len(raw) != 16 {
		return []string{key}
	}
	slices.Reverse(raw[0:4])
	slices.Reverse(raw[4:6])
	slices.Reverse(raw[6:8])
	return slices.Compact([]string{key, hex.EncodeToString(raw)})
}

// compareUUIDs returns two falses unless both the Node and the server have a system UUID.
func compareUUIDs(node *v1.Node, server *Server) (same, differ bool) {
	ours, theirs := uuidKey(node.Status.NodeInfo.SystemUUID), uuidKey(server.SystemUUID)
	if ours == "" || theirs == "" {
		return false, false
	}
	same = ours == theirs || slices.Contains(uuidSpellings(ours), theirs)
	return same, !same
}

// HasUUIDOf reports whether the server has the system UUID that the node's kubelet reported.
func (s *Server) HasUUIDOf(node *v1.Node) bool {
	same, _ := compareUUIDs(node, s)
	return same
}

// HasOtherUUIDThan reports whether the system UUIDs show the server to be another machine.
func (s *Server) HasOtherUUIDThan(node *v1.Node) bool {
	_, differ := compareUUIDs(node, s)
	return differ
}

// IsConfirmedBy reports whether the server has the kubelet's system UUID or --node-ip. That is more
// than a name, which a server shares with the one that it replaces.
func (s *Server) IsConfirmedBy(node *v1.Node) bool {
	return s.HasUUIDOf(node) || matches(mapper.ByIP, providedIPs(node), s.Identity)
}

// CanConfirm reports whether the node has something for IsConfirmedBy that this backend may give.
func (r *Reader) CanConfirm(node *v1.Node) bool {
	isUnknown := !r.gaveRecord.Load()
	return uuidKey(node.Status.NodeInfo.SystemUUID) != "" && (isUnknown || r.gaveUUID.Load()) ||
		len(providedIPs(node)) > 0 && (isUnknown || r.gaveIP.Load())
}

// HasNameOf reports whether the server has the node's name, or a short or long form of it.
func (s *Server) HasNameOf(node *v1.Node) bool {
	return matches(mapper.ByShortName, nodeValues(mapper.ByShortName, node), s.Identity)
}

// A Replaced error says that the server under a Node's provider ID is another machine. It wraps
// [mapper.ErrNotFound].
type Replaced struct {
	Server *Server
	// ByUUID says that the system UUIDs differ. Otherwise only the backend's Replaced says so.
	ByUUID bool
}

func (e *Replaced) Error() string {
	if e.ByUUID {
		return fmt.Sprintf("server %s is another machine, with the system UUID %s", e.Server.ID, e.Server.SystemUUID)
	}
	return fmt.Sprintf("server %s was replaced by another machine with its ID", e.Server.ID)
}

func (*Replaced) Unwrap() error { return mapper.ErrNotFound }

// CheckMachine returns a [*Replaced] if the server under the node's provider ID is another machine.
func (r *Reader) CheckMachine(ctx context.Context, node *v1.Node, server *Server) (err error) {
	if node == nil {
		return nil
	}
	same, differ := compareUUIDs(node, server)
	if differ {
		return &Replaced{Server: server, ByUUID: true}
	}
	// A kubelet that reports this UUID runs on this machine, whatever it is called now.
	if !r.ChecksReplacement || same && mapper.Reporting(node) {
		return nil
	}

	defer request.Recover(ctx, &err)
	if server.raw.replaced(node) {
		return &Replaced{Server: server}
	}
	return nil
}

// IsThin reports whether a record may lack what CheckMachine compares, where a read by ID would have it.
func (r *Reader) IsThin(ctx context.Context, node *v1.Node, server *Server) bool {
	if server.via == mapper.OpLookupByID || r.lacksByID.Load() || server.HasUUIDOf(node) {
		return false
	}
	mayHaveUUID := r.readUUIDByID.Load() || !r.readByID.Load() && server.FromList()
	if mayHaveUUID && uuidKey(node.Status.NodeInfo.SystemUUID) != "" && uuidKey(server.SystemUUID) == "" {
		return true
	}
	if !r.ChecksReplacement {
		return false
	}

	// In doubt Replaced returns false, so a record that can reject a stranger has what it compares.
	stranger := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "stranger", CreationTimestamp: metav1.NewTime(time.Unix(1, 0))}}
	stranger.Spec.ProviderID = server.ID.String()
	stranger.Status.NodeInfo.SystemUUID = "5d1f0c3a-7b2e-4c69-9a48-0e6f3b7d2c15"
	return !errors.As(r.CheckMachine(ctx, stranger, server), new(*Replaced))
}
