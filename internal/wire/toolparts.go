package wire

import (
	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/partlabel"
)

// isToolBlock reports whether o is a tool call or a tool result, in any API.
func isToolBlock(o value) bool {
	for m := range o.iterateMembers {
		switch m.getKey() {
		case "function", "functionCall", "custom", "arguments", "args", "input", "response", "tool_call_id", "tool_use_id", "call_id", "tool_name":
			if m.isContainer() || m.isString() && m.getRaw() != `""` {
				return true
			}
		}
	}
	return false
}

// labelToolParts labels the text parts that the member key of the tool block o has added.
func labelToolParts(parts []core.Part, o value, key string) {
	label := partlabel.ToolMetadata
	switch key {
	case "tool_call_id", "tool_use_id", "call_id":
		label = partlabel.ToolID
	case "id":
		if !o.hasValue("call_id") {
			label = partlabel.ToolID
		}
	case "name", "tool_name", "function", "functionCall", "custom": // the last three hold only a name if they are not labelled yet
		label = partlabel.ToolName
	case "arguments", "args", "input":
		label = partlabel.ToolArguments
	case "content", "output", "response":
		label = partlabel.ToolResult
	}
	for i := range parts {
		if p := &parts[i]; p.Kind == core.PartText && p.Detail == "" {
			p.Detail = label
		}
	}
}
