package storekey

import "strings"

// The retentions of totals, in hours.
const (
	SpendRetentionHours   = 70 * 24 // of spend by model, and of daily spend by key
	KeyHourRetentionHours = 48      // of hourly spend by key
)

// IsTotal reports whether key is that of a meter that is kept only for reports. No call
// is admitted against it, and its writer bounds the number of such meters.
func IsTotal(key string) bool { return strings.HasPrefix(key, "h|") || strings.HasPrefix(key, "k|") }
