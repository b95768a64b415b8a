package ccm

import (
	"fmt"
	"sync"

	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/mapper/nodegroup"
)

// skippedRecords turns the records that a list had to skip into warnings for validate.
type skippedRecords struct {
	mu       sync.Mutex
	warnings []nodegroup.Finding
}

func (s *skippedRecords) add(part string, r mapper.Request) {
	if r.Skipped == 0 {
		return
	}
	message := fmt.Sprintf("a page of the list has records that cannot be read and were skipped (%d); the first: %v",
		r.Skipped, r.SkipErr)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings = append(s.warnings, nodegroup.Finding{Kind: nodegroup.KindServer, Message: message, Part: part})
}

// take returns the warnings since the last call.
func (s *skippedRecords) take(showParts bool) []nodegroup.Finding {
	s.mu.Lock()
	defer s.mu.Unlock()

	warnings := s.warnings
	s.warnings = nil
	if !showParts {
		for i := range warnings {
			warnings[i].Part = ""
		}
	}
	return warnings
}
