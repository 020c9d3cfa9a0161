// The C interface of sealkv. It is generated from the Rust source: see README.md.
//
// Errors     A function that can fail returns a sealkv_status, and sealkv_error_message() says why.
// Arguments  A pointer may be NULL only where its comment says so. Text is UTF-8 and ends with a
//            NUL. The library keeps no pointer that you pass, except in sealkv_log_to.
// Ownership  What comes through an argument named `out` is yours, and is NULL after a failure. Give
//            it once to the function that its comment names, which takes NULL too. The pointers in
//            an `info` or an `update` are only lent.
// Threads    Any thread may use a handle, and several at once, except a list or a watch. No other
//            call may be using a handle that is being freed. Do not use one in a child of fork().

#ifndef SEALKV_H
#define SEALKV_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What became of a call.
typedef enum sealkv_status {
  // It worked.
  SEALKV_OK = 0,
  // There is no such record, or a list has no further one.
  SEALKV_NOT_FOUND = 1,
  // The record is not here, but the store has not had its first sync and so cannot tell.
  SEALKV_NOT_READY = 2,
  // The record is not here, and the node does not copy that key.
  SEALKV_NOT_SUBSCRIBED = 3,
  // The time ran out. Nothing is lost, and you can wait again.
  SEALKV_TIMEOUT = 4,
  // An argument is NULL, too large or malformed, or the options contradict each other.
  SEALKV_BAD_ARGUMENT = 5,
  // A record or a key broke a rule. The same call will fail again.
  SEALKV_REFUSED = 6,
  // Nothing was done, and the same call may work later.
  SEALKV_UNAVAILABLE = 7,
  // The data directory cannot be used, as when another process has it open.
  SEALKV_DIRECTORY = 8,
  // The database has failed, is damaged or is closed.
  SEALKV_STORAGE = 9,
  // A file or a socket has failed.
  SEALKV_IO = 10,
  // A bug in sealkv. Close the store and open it again.
  SEALKV_INTERNAL = 11,
} sealkv_status;

// What happened to a key.
typedef enum sealkv_update_kind {
  // Changes were missed. List the records again; the watch goes on from the present.
  SEALKV_GAP = 0,
  // The key got a new record.
  SEALKV_PUT = 1,
  // A delete command was stored.
  SEALKV_DELETE = 2,
  // The record's time has passed.
  SEALKV_EXPIRE = 3,
  // The record left with no command, as a chunk does with its blob.
  SEALKV_REMOVE = 4,
  // A write of this store lost the key to a peer's, which comes as an update of its own.
  SEALKV_CONFLICT = 5,
} sealkv_update_kind;

// A walk over the records under a prefix. It holds no lock, so you may write while you walk.
typedef struct sealkv_list sealkv_list;

// A store's threads that exchange records with peers.
typedef struct sealkv_node sealkv_node;

// A signed value or delete command under a key.
typedef struct sealkv_record sealkv_record;

// A secret key that signs records.
typedef struct sealkv_signer sealkv_signer;

// An open data directory.
typedef struct sealkv_store sealkv_store;

// A feed of changes in the order of their commits. No writer waits for it.
typedef struct sealkv_watch sealkv_watch;

// Bytes that you own. A NUL follows them, so text can be used as a C string. Leave both members as
// they are, and give them to sealkv_bytes_free.
typedef struct sealkv_bytes {
  uint8_t *data;
  size_t length;
} sealkv_bytes;

// UTF-8 that ends with a NUL, of up to 128 KiB. In a list, commas part the items.
typedef const char *sealkv_text;

// Takes one line of the log, which is valid during the call. `level` is 1 for an error, 2 for a
// warning and 3 for information.
typedef void (*sealkv_logger)(void *context, int level, const char *line);

// How to run a node. Any member may be 0 or NULL. They mean what the options of `sealkv serve` do.
typedef struct sealkv_node_options {
  // Where peers connect, as HOST:PORT: a free port of loopback by default.
  sealkv_text listen;
  // Where to serve REST: nowhere by default.
  sealkv_text http;
  // A list of the peers to stay connected to, each as HOST:PORT.
  sealkv_text peers;
  // A list of the node ids whose copy of the records this node takes over.
  sealkv_text trust;
  // A list of what to copy, such as "prefix:/personal/ACCOUNT_ID": everything by default.
  sealkv_text subscribe;
  // "bootstrap", "core", "miner" or "ordinary": by default what suits the other members.
  sealkv_text role;
  // Lets it listen beyond loopback although the store has no allowed_signers.
  bool allow_open_writes;
} sealkv_node_options;

// How a node is reached, and how it is doing. The strings are valid until it is stopped.
typedef struct sealkv_node_info {
  // The id by which other nodes trust this one.
  const char *node_id;
  // Where it listens for peers, as HOST:PORT.
  const char *address;
  // Where it serves REST. It is empty if it does not.
  const char *http_url;
  size_t connected_peers;
  // Whether it has synced with a trusted node lately, or needs none.
  bool is_ready;
} sealkv_node_info;

// Whether all that was written to a store has reached another node.
typedef struct sealkv_sync_info {
  // The writes that have not been confirmed yet.
  uint64_t unconfirmed;
  // The writes that lost a conflict, and the records that a trusted node lacks. They are kept for
  // `sealkv displaced`.
  uint64_t displaced;
  // The last sync in Unix milliseconds, or 0. It can be ten minutes early.
  uint64_t last_sync_ms;
  // Whether the store may have missed changes.
  bool is_stale;
  // Whether it has never had the first sync that it needs.
  bool awaits_first_sync;
} sealkv_sync_info;

// What a record says. The pointers are valid for as long as the record is.
typedef struct sealkv_record_info {
  const char *key;
  // The value as it is stored, which may be sealed. No NUL follows it.
  const uint8_t *value;
  size_t value_length;
  // The signer's, in hex.
  const char *account_id;
  // The signer's, in hex.
  const char *public_key;
  // The record hash, in hex.
  const char *hash;
  // The key's revision.
  uint64_t seq;
  // When the signer says that it made the record, in Unix milliseconds.
  uint64_t issue_time_ms;
  // How long it lives from then, or 0 for no limit.
  uint64_t ttl_ms;
  bool is_sealed;
  bool is_delete;
} sealkv_record_info;

// Who a signer is. The strings are valid until the signer is freed.
typedef struct sealkv_signer_info {
  // 64 hex digits, which name the signer in keys such as /personal/ACCOUNT_ID/notes.
  const char *account_id;
  // 66 hex digits, which others need to seal for this signer.
  const char *public_key;
} sealkv_signer_info;

// How to open a store. A member that is 0 or NULL takes its default.
typedef struct sealkv_store_options {
  // The memory budget: 64 MiB by default, and at least 16.
  size_t memory_bytes;
  // The size past which the database refuses to grow: 32 GiB by default.
  uint64_t max_disk_bytes;
  // How many threads check signatures, up to 1,024: one for each core by default.
  size_t threads;
  // A list of the only account ids that may write: anyone by default.
  sealkv_text allowed_signers;
  // Changes nothing in the directory, so that every write fails.
  bool read_only;
} sealkv_store_options;

// One change. The pointers are valid until the watch's next update, or until it is freed.
typedef struct sealkv_update {
  enum sealkv_update_kind kind;
  // It is empty for a gap.
  const char *key;
  // The new record, the delete command or the write that lost, or NULL if the key has changed
  // again since. Do not free it.
  const struct sealkv_record *record;
} sealkv_update;

// Bytes that you lend for one call. `data` may be NULL if `length` is 0.
typedef struct sealkv_data {
  const void *data;
  size_t length;
} sealkv_data;

// What to write. All members but `key` may be 0 or NULL.
typedef struct sealkv_draft {
  // Such as /personal/ACCOUNT_ID/notes, or for a blob /blob/ACCOUNT_ID/NAME/manifest.
  sealkv_text key;
  struct sealkv_data value;
  // How long the record lives, or 0 for ever.
  uint64_t ttl_ms;
  // Seals the value so that only the holder of this public key, and the signer, can open it.
  sealkv_text seal_for;
  // Seals the value so that only the signer can open it.
  bool seal;
  // Says that everyone may read the value. Without this, a plain value does not replace a sealed one.
  bool plain;
} sealkv_draft;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Wipes and frees the bytes, and sets them to NULL and 0. Doing so twice is harmless.
void sealkv_bytes_free(struct sealkv_bytes *bytes);

// Why the last call that failed in this thread did so, for people. It is never NULL, and is valid
// until the thread's next call fails.
const char *sealkv_error_message(void);

// The same for programs, after SEALKV_REFUSED or SEALKV_UNAVAILABLE: a name such as "invalid_key"
// or "disk_full". After other failures it is empty.
const char *sealkv_error_cause(void);

// The library's version, such as "1.2.3".
const char *sealkv_version(void);

// Starts a walk in key order over `prefix`, such as /personal/ACCOUNT_ID. `after` is NULL, or the
// key after which to start. If there is no record and the store has not had its first sync, it
// returns SEALKV_NOT_READY. Give the list to sealkv_list_free.
enum sealkv_status sealkv_list_open(const struct sealkv_store *store,
                                    sealkv_text prefix,
                                    sealkv_text after,
                                    struct sealkv_list **out);

// The next record, or SEALKV_NOT_FOUND after the last. Give it to sealkv_record_free.
enum sealkv_status sealkv_list_next(struct sealkv_list *list, struct sealkv_record **out);

// Frees the list. The records that it has given stay valid.
void sealkv_list_free(struct sealkv_list *list);

// Sends the log to `logger`, for the rest of the process; without this nothing is logged. It is
// called from any thread, with `context`, which may be NULL. It must not block or call sealkv.
enum sealkv_status sealkv_log_to(sealkv_logger logger, void *context);

// Starts a node on the store, under the key in its directory. It returns at once, whether or not
// its peers can be reached. A store takes one node at a time. Give it to sealkv_node_stop.
enum sealkv_status sealkv_node_start(const struct sealkv_store *store,
                                     const struct sealkv_node_options *options,
                                     struct sealkv_node **out);

// The node's id, addresses and state.
enum sealkv_status sealkv_node_describe(const struct sealkv_node *node,
                                        struct sealkv_node_info *info);

// Adds peers, trusted ids and subscriptions. Each is a list or NULL. The store remembers them, on
// top of the options of every later start. The role stays as it is.
enum sealkv_status sealkv_node_add(const struct sealkv_node *node,
                                   sealkv_text peers,
                                   sealkv_text trust,
                                   sealkv_text subscribe);

// The opposite of sealkv_node_add. What the options name stays removed at later starts.
enum sealkv_status sealkv_node_remove(const struct sealkv_node *node,
                                      sealkv_text peers,
                                      sealkv_text trust,
                                      sealkv_text subscribe);

// Syncs with the peers now, and waits until that is done and every write of this store is
// confirmed. After SEALKV_TIMEOUT the node goes on trying.
enum sealkv_status sealkv_node_sync(const struct sealkv_node *node, uint64_t timeout_ms);

// Stops the node's threads and frees its handle. The store stays open.
void sealkv_node_stop(struct sealkv_node *node);

// Waits until a source has shown `record`, or one that beats it. A source is a peer that the node
// trusts, or if it trusts none, one that it dials; with neither, this is SEALKV_BAD_ARGUMENT. The
// record must come from a write or a delete on this store, since no other is kept track of. After
// SEALKV_TIMEOUT the write stays, and is sent when the link is back.
enum sealkv_status sealkv_wait_until_confirmed(const struct sealkv_store *store,
                                               const struct sealkv_record *record,
                                               uint64_t timeout_ms);

// How far the store's replication has come, with or without a node.
enum sealkv_status sealkv_sync_describe(const struct sealkv_store *store,
                                        struct sealkv_sync_info *info);

// The record's key, value, signer and times.
enum sealkv_status sealkv_record_describe(const struct sealkv_record *record,
                                          struct sealkv_record_info *info);

// The value, opened with `me` if it is sealed; for a plain one `me` may be NULL. `reader` is NULL,
// or the public key for which `me` has sealed the value. Give the value to sealkv_bytes_free.
enum sealkv_status sealkv_record_open(const struct sealkv_record *record,
                                      const struct sealkv_signer *me,
                                      sealkv_text reader,
                                      struct sealkv_bytes *out);

// Frees a record that came through an argument named `out`.
void sealkv_record_free(struct sealkv_record *record);

// The key in the store's directory, which the `sealkv` command uses too. It is made on first use.
// Give it to sealkv_signer_free.
enum sealkv_status sealkv_signer_of_store(const struct sealkv_store *store,
                                          struct sealkv_signer **out);

// A new key, which is saved nowhere. Give it to sealkv_signer_free.
enum sealkv_status sealkv_signer_generate(struct sealkv_signer **out);

// Reads 64 hex digits, WIF, nsec, or the content of a key file. Give it to sealkv_signer_free.
enum sealkv_status sealkv_signer_parse(sealkv_text secret, struct sealkv_signer **out);

// The secret as 64 hex digits, for saving. Give it to sealkv_bytes_free.
enum sealkv_status sealkv_signer_export(const struct sealkv_signer *signer,
                                        struct sealkv_bytes *out);

// The signer's account id and public key.
enum sealkv_status sealkv_signer_describe(const struct sealkv_signer *signer,
                                          struct sealkv_signer_info *info);

// Wipes and frees the key.
void sealkv_signer_free(struct sealkv_signer *signer);

// Opens the store in the directory at `path`, and makes both if needed. `options` may be NULL.
// Give the store to sealkv_store_close.
enum sealkv_status sealkv_store_open(sealkv_text path,
                                     const struct sealkv_store_options *options,
                                     struct sealkv_store **out);

// Closes the store and frees its handle, whatever it returns. Stop its node first. Its lists and
// watches fail once they must read more, and must still be freed; its records and signers stay valid.
enum sealkv_status sealkv_store_close(struct sealkv_store *store);

// Removes what has expired, and does the store's other upkeep. A node does this by itself. Without
// one, call it every minute or so.
enum sealkv_status sealkv_store_maintain(const struct sealkv_store *store);

// The record under `key`, or else SEALKV_NOT_FOUND, SEALKV_NOT_READY or SEALKV_NOT_SUBSCRIBED.
// Give it to sealkv_record_free.
enum sealkv_status sealkv_get(const struct sealkv_store *store,
                              sealkv_text key,
                              struct sealkv_record **out);

// The content of the blob whose manifest is under `key`. `me` and `reader` open it, as for
// sealkv_record_open, and may be NULL. Give the content to sealkv_bytes_free.
enum sealkv_status sealkv_read_blob(const struct sealkv_store *store,
                                    sealkv_text key,
                                    const struct sealkv_signer *me,
                                    sealkv_text reader,
                                    struct sealkv_bytes *out);

// Follows the keys under `prefix`, or with NULL all keys. It starts at `cursor`, or with NULL now.
// To keep a copy, call this first and list afterwards. Give the watch to sealkv_watch_free.
enum sealkv_status sealkv_watch_open(const struct sealkv_store *store,
                                     sealkv_text prefix,
                                     sealkv_text cursor,
                                     struct sealkv_watch **out);

// The next update, or SEALKV_TIMEOUT if none comes within `timeout_ms`, which may be 0.
enum sealkv_status sealkv_watch_next(struct sealkv_watch *watch,
                                     uint64_t timeout_ms,
                                     struct sealkv_update *update);

// The place after all updates so far, as text that outlives restarts. Give it to sealkv_bytes_free.
enum sealkv_status sealkv_watch_cursor(const struct sealkv_watch *watch, struct sealkv_bytes *out);

// Frees the watch, and what its last update has lent.
void sealkv_watch_free(struct sealkv_watch *watch);

// Signs the draft with its key's next seq, and returns once it is on disk. A record has at most
// 16 KiB in all. `out` may be NULL; otherwise give the record to sealkv_record_free.
enum sealkv_status sealkv_write(const struct sealkv_store *store,
                                const struct sealkv_signer *signer,
                                const struct sealkv_draft *draft,
                                struct sealkv_record **out);

// Like sealkv_write, for a value of up to 1 MiB. The record in `out` is the blob's manifest.
enum sealkv_status sealkv_write_blob(const struct sealkv_store *store,
                                     const struct sealkv_signer *signer,
                                     const struct sealkv_draft *draft,
                                     struct sealkv_record **out);

// Deletes the record under `key`, or the blob whose manifest that is. `out` may be NULL; otherwise
// give the delete command to sealkv_record_free.
enum sealkv_status sealkv_delete(const struct sealkv_store *store,
                                 const struct sealkv_signer *signer,
                                 sealkv_text key,
                                 struct sealkv_record **out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SEALKV_H */
