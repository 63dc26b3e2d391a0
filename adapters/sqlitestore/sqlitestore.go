// Package sqlitestore stores budgets in a SQLite file, which the processes of one
// machine can share. It needs no cgo. Each hold is on disk before its call is made.
package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
	"github.com/hardcap-go/hardcap/internal/sqlstore"
	"github.com/hardcap-go/hardcap/internal/workqueue"
)

const (
	applicationID = 0x48434150 // "HCAP"
	openTimeout   = 30 * time.Second
	// maxIntegrityCheckBytes is the size of the largest file that Open checks for
	// corruption. In a larger file, the operation that reads corrupt data fails.
	maxIntegrityCheckBytes = 16 << 20

	schema = `
CREATE TABLE hardcap_rows (key TEXT PRIMARY KEY, value BLOB NOT NULL, expires INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX hardcap_rows_expires ON hardcap_rows (expires);
PRAGMA application_id = %d;
PRAGMA user_version = %d;`
)

var errNotHardcapFile = errors.New("the file is not a Hardcap store: give the store a file of its own")

// Store is a [store.Store] in a SQLite file. It is safe for concurrent use. Concurrent
// operations share one commit, so use one Store per process.
type Store struct {
	baseStore
	db *reopeningDatabase
}

type baseStore = store.Store

func init() { batch.RegisterStore[*Store]() }

// Option configures [Open].
type Option func(*options)

type options struct{ clock func() time.Time }

// WithClock replaces the machine's clock, for tests.
func WithClock(now func() time.Time) Option { return func(o *options) { o.clock = now } }

// Open opens the store at path, creating the file if there is none. The path
// is a file's name, not a URI, and must be on a local disk.
func Open(path string, opts ...Option) (*Store, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	name := fmt.Sprintf("sqlitestore: %q", path)
	db, err := openReopeningDatabase(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &Store{sqlstore.New(name, db, o.clock), db}, nil
}

// Hold implements [store.Store]. Its error reports a locked file even if ctx expired in
// the queue, behind the write that was waiting for the lock.
func (s *Store) Hold(ctx context.Context, h *store.Hold) error {
	err := s.baseStore.Hold(ctx, h)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, errLocked) && s.db.isFileLocked() {
		return fmt.Errorf("%w: %w", err, errLocked)
	}
	return err
}

// Close waits for running transactions, and up to five seconds for the guards'
// background writes, and then closes the file. Later operations fail.
func (s *Store) Close() error {
	workqueue.WaitIdle(s, 5*time.Second)
	return s.db.close()
}

// openDatabase connects to the file at the absolute path.
func openDatabase(ctx context.Context, path string) (*database, error) {
	size, err := getFileSize(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	if err := removeUnwritableLogFiles(ctx, path, uri.String()); err != nil {
		return nil, err
	}
	pool, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	readOnlyPool, err := sql.Open("sqlite", uri.String()+"?mode=ro")
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	db := &database{reader: newConn(readOnlyPool), writer: newConn(pool)}
	if err = initDatabase(ctx, db.writer, size <= maxIntegrityCheckBytes); err == nil {
		_, err = db.Range(ctx, "", "", 0, false) // connects the reader to the same files
	}
	if names := findUnwritableLogFiles(path); err == nil && names != nil {
		err = fmt.Errorf("another user has just created %q, and this user has no write permission on them", names)
	}
	if err != nil {
		return nil, errors.Join(explainOpenError(path, err), db.close())
	}
	return db, nil
}

// getFileSize returns the size of the file at path, or 0 if it does not exist yet. It
// returns specific errors where SQLite would report only "unable to open".
func getFileSize(path string) (int64, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		directory, _ := filepath.Split(path)
		_, err = os.Stat(directory)
		return 0, err
	case err != nil:
		return 0, err
	case !info.Mode().IsRegular():
		return 0, errors.New("the path is not a regular file")
	case info.Size() == 1: // SQLite would treat the file as empty and overwrite it
		return 0, errNotHardcapFile
	}
	return info.Size(), nil
}

// initDatabase configures the connection and creates the schema. It writes nothing
// unless the file is empty or a Hardcap store.
func initDatabase(ctx context.Context, c *conn, checkIntegrity bool) error {
	var empty bool
	err := c.runExclusive(ctx, func() (err error) {
		if empty, err = checkFileFormat(c); err != nil {
			return err
		}
		if checkIntegrity {
			var report string
			if err := c.scanRow("PRAGMA quick_check(1)", &report); err != nil {
				return err
			}
			if report != "ok" {
				return fmt.Errorf("the file is damaged: %q", report)
			}
		}
		var mode string
		if err := c.scanRow("PRAGMA journal_mode = WAL", &mode); err != nil {
			return err
		}
		if mode != "wal" {
			return errors.New("the file system does not support SQLite's write-ahead log")
		}
		return c.execScript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 8388608")
	})
	if err != nil || !empty {
		return err
	}
	return c.runTransaction(ctx, beginWrite, func() error {
		// Another process may have created the schema meanwhile.
		if empty, err := checkFileFormat(c); err != nil || !empty {
			return err
		}
		return c.execScript(fmt.Sprintf(schema, applicationID, sqlstore.Format))
	})
}

// checkFileFormat returns an error unless the database is empty or a Hardcap store in a
// supported format.
func checkFileFormat(c *conn) (empty bool, err error) {
	var id, version, objectCount int
	err = c.scanRow("SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version", &id, &version, &objectCount)
	switch {
	case err != nil:
		return false, err
	case id == 0 && version == 0 && objectCount == 0:
		return true, nil
	case id != applicationID:
		return false, errNotHardcapFile
	}
	return false, sqlstore.CheckFormat(version)
}
