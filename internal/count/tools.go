package count

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/hardcap-go/hardcap/core"
	"github.com/hardcap-go/hardcap/internal/jsoncheck"
)

// extractTools converts the tool schemas in prompt to Anthropic's tool definitions, and
// returns them with the remaining parts. A setup part can be a list of tools, one tool, a
// bare schema, or a tool's name or description.
func extractTools(prompt []core.Part) (remaining []core.Part, tools []jsonObject) {
	for _, part := range prompt {
		if part.Kind != core.PartSetup {
			remaining = append(remaining, part)
			continue
		} else if !jsoncheck.IsValid(part.Text) {
			remaining = append(remaining, core.Part{Text: part.Text})
			continue
		}
		for _, item := range gjson.Parse(part.Text).Array() {
			switch tool := convertTool(item, len(tools)); {
			case tool != nil:
				tools = append(tools, tool)
			case strings.Contains(item.Raw, `"properties"`): // a response schema, which the provider may expand
				remaining = append(remaining, core.Part{Kind: core.PartSetup, Text: item.Raw})
			default:
				remaining = append(remaining, core.Part{Text: item.Raw})
			}
		}
	}
	return remaining, tools
}

// convertTool returns the definition of a tool in Anthropic's or OpenAI's format or of a
// bare schema, which is named by its index. For any other item it returns nil.
func convertTool(item gjson.Result, index int) jsonObject {
	name := "tool_" + strconv.Itoa(index)
	if item.Get("type").Str == "object" {
		return jsonObject{"name": name, "input_schema": json.RawMessage(item.Raw)}
	}
	schema := item.Get("input_schema")
	if function := item.Get("function"); function.IsObject() {
		item, schema = function, function.Get("parameters")
	}
	if schema.Get("type").Str != "object" {
		return nil
	}
	tool := jsonObject{"name": cmp.Or(item.Get("name").Str, name), "input_schema": json.RawMessage(schema.Raw)}
	for _, field := range [...]string{"description", "input_examples", "strict"} {
		if value := item.Get(field); value.Type != gjson.Null {
			tool[field] = json.RawMessage(value.Raw)
		}
	}
	return tool
}
