package ccm

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// table lays rows out as kubectl does, with a dash for an empty cell.
func table(rows [][]string) string {
	var text strings.Builder
	writer := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(strings.Join(strings.Fields(cell), " "), "-")
		}
		_, _ = io.WriteString(writer, strings.Join(cells, "\t")+"\n") // a Builder never fails
	}
	_ = writer.Flush()
	return text.String()
}

// quietly drops the library's logs unless -v asks for them, because a subcommand's output has the
// same facts.
func quietly(ctx context.Context) context.Context {
	if klog.V(1).Enabled() {
		return ctx
	}
	return klog.NewContext(ctx, logr.Discard())
}
