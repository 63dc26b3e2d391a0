package wire

// collectOpenAIDocuments adds to Documents each file in messages, as an input_file
// block of the Responses API, whose counting endpoint also serves chat completions.
func (r *Request) collectOpenAIDocuments(root value) {
	if r.Opaque == 0 {
		return
	}
	for message := range root.getItems("messages", "input") {
		for file := range message.getItems("content", "output") {
			if blockType := file.getValue("type").getString(); blockType == "file" {
				file = file.getValue("file")
			} else if blockType != "input_file" {
				continue
			}
			r.Documents = append(r.Documents, encodeDocumentBlock("input_file", file, "file_data", "file_id", "file_url", "filename", "detail"))
		}
	}
}
