// Every function of the header, with good and bad arguments. It makes its stores in the current
// directory.

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <sealkv.h>

#define EXPECT(rule)                                                                        \
    do {                                                                                    \
        if (!(rule)) {                                                                      \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #rule, sealkv_error_message()); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)
#define OK(call) EXPECT((call) == SEALKV_OK)
#define BAD(call) EXPECT((call) == SEALKV_BAD_ARGUMENT)
#define REFUSED(call, cause) EXPECT((call) == SEALKV_REFUSED && same(sealkv_error_cause(), cause))

enum { DEADLINE_MS = 120000 };

static sealkv_store *store;
static sealkv_signer *me, *friend;
static sealkv_signer_info my_id, friends_id;

static bool same(const char *first, const char *second) { return strcmp(first, second) == 0; }

// The key of `path` in our own account. It is valid until the next call.
static const char *own(const char *path) {
    static char key[256];
    snprintf(key, sizeof key, "/personal/%s/%s", my_id.account_id, path);
    return key;
}

static sealkv_draft draft_of(const char *path, const char *text) {
    return (sealkv_draft){.key = own(path), .value = {text, strlen(text)}};
}

static void put(sealkv_store *into, const char *path, const char *text, sealkv_record **out) {
    sealkv_draft draft = draft_of(path, text);
    OK(sealkv_write(into, me, &draft, out));
}

static bool opens_to(const sealkv_record *record, sealkv_signer *by, const char *reader,
                     const char *text) {
    sealkv_bytes value;
    OK(sealkv_record_open(record, by, reader, &value));
    bool is_right = value.length == strlen(text) && same((const char *)value.data, text);
    sealkv_bytes_free(&value);
    sealkv_bytes_free(&value);
    return is_right;
}

static void keys_are_saved_and_read(void) {
    sealkv_bytes secret;
    sealkv_signer *again;
    sealkv_signer_info id;
    char saved[80];
    OK(sealkv_signer_export(me, &secret));
    snprintf(saved, sizeof saved, "\xef\xbb\xbf 0x%s\r\n", (const char *)secret.data);
    OK(sealkv_signer_parse(saved, &again));
    OK(sealkv_signer_describe(again, &id));
    EXPECT(same(id.account_id, my_id.account_id) && strlen(id.public_key) == 66);
    sealkv_signer_free(again);
    sealkv_bytes_free(&secret);
    BAD(sealkv_signer_parse("no key", &again));
    EXPECT(again == NULL);
}

static void records_are_written_read_and_deleted(void) {
    sealkv_record *record;
    sealkv_record_info info;
    put(store, "note", "one", NULL);
    sealkv_draft draft = {.key = own("note"), .value = {"t\0o", 3}, .ttl_ms = 3600000};
    OK(sealkv_write(store, me, &draft, NULL));
    OK(sealkv_get(store, own("note"), &record));
    OK(sealkv_record_describe(record, &info));
    EXPECT(same(info.key, own("note")) && same(info.account_id, my_id.account_id));
    EXPECT(info.value_length == 3 && memcmp(info.value, "t\0o", 3) == 0);
    EXPECT(info.seq == 2 && info.ttl_ms == 3600000 && !info.is_sealed && !info.is_delete);
    sealkv_record_free(record);

    REFUSED(sealkv_delete(store, friend, own("note"), NULL), "permission_denied");
    OK(sealkv_delete(store, me, own("note"), NULL));
    EXPECT(sealkv_get(store, own("note"), &record) == SEALKV_NOT_FOUND && record == NULL);
    REFUSED(sealkv_get(store, "note", &record), "invalid_key");
    OK(sealkv_store_maintain(store));
}

static void a_sealed_value_opens_for_its_two_parties(void) {
    sealkv_record *record;
    sealkv_bytes value;
    sealkv_draft draft = draft_of("door", "4711");
    draft.seal_for = friends_id.public_key;
    OK(sealkv_write(store, me, &draft, &record));
    EXPECT(opens_to(record, friend, NULL, "4711"));
    EXPECT(opens_to(record, me, friends_id.public_key, "4711"));
    REFUSED(sealkv_record_open(record, NULL, NULL, &value), "sealed");
    REFUSED(sealkv_record_open(record, me, NULL, &value), "sealed");
    EXPECT(value.data == NULL);
    sealkv_record_free(record);

    draft.plain = true;
    BAD(sealkv_write(store, me, &draft, NULL));
    draft = draft_of("door", "4711");
    REFUSED(sealkv_write(store, me, &draft, NULL), "would_unseal");
    draft.seal_for = "";
    BAD(sealkv_write(store, me, &draft, NULL));
    draft.seal_for = NULL;
    draft.plain = true;
    OK(sealkv_write(store, me, &draft, NULL));
}

static void a_blob_is_sealed_read_and_deleted(void) {
    static unsigned char content[40000];
    for (size_t index = 0; index < sizeof content; index++) {
        content[index] = index % 251;
    }
    char key[128];
    snprintf(key, sizeof key, "/blob/%s/photo/manifest", my_id.account_id);
    sealkv_draft draft = {.key = key, .value = {content, sizeof content}, .seal = true};
    sealkv_bytes read;
    OK(sealkv_write_blob(store, me, &draft, NULL));
    REFUSED(sealkv_read_blob(store, key, friend, NULL, &read), "sealed");
    OK(sealkv_read_blob(store, key, me, NULL, &read));
    EXPECT(read.length == sizeof content && memcmp(read.data, content, sizeof content) == 0);
    sealkv_bytes_free(&read);
    OK(sealkv_delete(store, me, key, NULL));
    EXPECT(sealkv_read_blob(store, key, me, NULL, &read) == SEALKV_NOT_FOUND);
}

static void a_list_runs_over_pages(void) {
    char path[32];
    for (int number = 10; number < 45; number++) {
        snprintf(path, sizeof path, "list/%d", number);
        put(store, path, path, NULL);
    }
    char after[256];
    strcpy(after, own("list/10"));
    sealkv_list *list;
    sealkv_record *record;
    OK(sealkv_list_open(store, own("list"), after, &list));
    for (int number = 11; number < 45; number++) {
        snprintf(path, sizeof path, "list/%d", number);
        OK(sealkv_list_next(list, &record));
        EXPECT(opens_to(record, NULL, NULL, path));
        sealkv_record_free(record);
    }
    EXPECT(sealkv_list_next(list, &record) == SEALKV_NOT_FOUND);
    EXPECT(sealkv_list_next(list, &record) == SEALKV_NOT_FOUND);
    sealkv_list_free(list);
}

static void a_watch_resumes_at_its_cursor(void) {
    sealkv_watch *watch;
    sealkv_update update;
    sealkv_bytes cursor;
    OK(sealkv_watch_open(store, own("watched"), NULL, &watch));
    EXPECT(sealkv_watch_next(watch, 0, &update) == SEALKV_TIMEOUT);
    put(store, "watched/a", "first", NULL);
    OK(sealkv_watch_next(watch, UINT64_MAX, &update));
    EXPECT(update.kind == SEALKV_PUT && opens_to(update.record, NULL, NULL, "first"));
    OK(sealkv_watch_cursor(watch, &cursor));
    sealkv_watch_free(watch);

    OK(sealkv_delete(store, me, own("watched/a"), NULL));
    OK(sealkv_watch_open(store, NULL, (const char *)cursor.data, &watch));
    OK(sealkv_watch_next(watch, 0, &update));
    EXPECT(update.kind == SEALKV_DELETE && same(update.key, own("watched/a")));
    sealkv_watch_free(watch);
    sealkv_bytes_free(&cursor);

    OK(sealkv_watch_open(store, NULL, "0000000000000001-5-00000000", &watch));
    OK(sealkv_watch_next(watch, 0, &update));
    EXPECT(update.kind == SEALKV_GAP && update.record == NULL);
    sealkv_watch_free(watch);
}

static void an_edge_syncs_with_a_core(void) {
    sealkv_node *core, *node;
    sealkv_node_info core_info, info;
    OK(sealkv_node_start(store, &(sealkv_node_options){.http = "0"}, &core));
    OK(sealkv_node_describe(core, &core_info));
    EXPECT(core_info.is_ready && strstr(core_info.http_url, "http://127.0.0.1:"));
    BAD(sealkv_node_start(store, &(sealkv_node_options){0}, &node));
    sealkv_record *written, *record;
    put(store, "shared/down", "from the core", &written);
    BAD(sealkv_wait_until_confirmed(store, written, 0));
    sealkv_record_free(written);

    char subscription[300];
    snprintf(subscription, sizeof subscription, " prefix:%s, ", own("shared"));
    sealkv_node_options options = {.trust = core_info.node_id, .subscribe = subscription};
    sealkv_store *edge;
    sealkv_list *list;
    sealkv_sync_info sync;
    OK(sealkv_store_open("api-edge", NULL, &edge));
    OK(sealkv_node_start(edge, &options, &node));
    EXPECT(sealkv_list_open(edge, own("shared"), NULL, &list) == SEALKV_NOT_READY);
    EXPECT(sealkv_get(edge, own("shared/down"), &record) == SEALKV_NOT_READY);
    EXPECT(sealkv_get(edge, own("other"), &record) == SEALKV_NOT_SUBSCRIBED);
    put(edge, "shared/up", "from the edge", &written);
    EXPECT(sealkv_wait_until_confirmed(edge, written, 10) == SEALKV_TIMEOUT);
    OK(sealkv_sync_describe(edge, &sync));
    EXPECT(sync.unconfirmed == 1 && sync.awaits_first_sync);

    OK(sealkv_node_add(node, core_info.address, NULL, NULL));
    OK(sealkv_wait_until_confirmed(edge, written, DEADLINE_MS));
    OK(sealkv_node_sync(node, DEADLINE_MS));
    OK(sealkv_sync_describe(edge, &sync));
    OK(sealkv_node_describe(node, &info));
    EXPECT(sync.unconfirmed == 0 && !sync.is_stale && info.is_ready && info.connected_peers == 1);
    OK(sealkv_get(store, own("shared/up"), &record));
    sealkv_record_free(record);
    OK(sealkv_get(edge, own("shared/down"), &record));
    sealkv_record_free(record);
    OK(sealkv_node_remove(node, core_info.address, NULL, NULL));
    BAD(sealkv_node_add(node, "no port", NULL, NULL));
    BAD(sealkv_node_add(node, NULL, NULL, NULL));

    sealkv_record_free(written);
    sealkv_node_stop(node);
    sealkv_node_stop(core);
    OK(sealkv_store_close(edge));
}

static void null_is_an_error(void) {
    sealkv_store *no_store;
    sealkv_signer *signer;
    sealkv_record *record;
    sealkv_list *list;
    sealkv_watch *watch;
    sealkv_node *node;
    sealkv_bytes bytes;
    sealkv_draft draft = draft_of("null", "");
    BAD(sealkv_store_open(NULL, NULL, &no_store));
    EXPECT(same(sealkv_error_message(), "path is NULL") && no_store == NULL);
    BAD(sealkv_store_open("unmade", NULL, NULL));
    BAD(sealkv_store_maintain(NULL));
    BAD(sealkv_signer_of_store(NULL, &signer));
    BAD(sealkv_signer_generate(NULL));
    BAD(sealkv_signer_parse(NULL, &signer));
    BAD(sealkv_signer_export(NULL, &bytes));
    BAD(sealkv_signer_describe(NULL, &(sealkv_signer_info){0}));
    BAD(sealkv_signer_describe(me, NULL));
    BAD(sealkv_write(NULL, me, &draft, NULL));
    BAD(sealkv_write(store, NULL, &draft, NULL));
    BAD(sealkv_write(store, me, NULL, NULL));
    BAD(sealkv_write(store, me, &(sealkv_draft){0}, NULL));
    BAD(sealkv_write(store, me, &(sealkv_draft){.key = draft.key, .value = {NULL, 1}}, NULL));
    BAD(sealkv_write_blob(NULL, me, &draft, NULL));
    BAD(sealkv_delete(store, me, NULL, NULL));
    BAD(sealkv_get(NULL, draft.key, &record));
    BAD(sealkv_get(store, NULL, &record));
    BAD(sealkv_get(store, draft.key, NULL));
    BAD(sealkv_read_blob(store, NULL, NULL, NULL, &bytes));
    BAD(sealkv_record_describe(NULL, &(sealkv_record_info){0}));
    BAD(sealkv_record_open(NULL, me, NULL, &bytes));
    BAD(sealkv_list_open(store, NULL, NULL, &list));
    BAD(sealkv_list_next(NULL, &record));
    BAD(sealkv_watch_open(NULL, NULL, NULL, &watch));
    BAD(sealkv_watch_next(NULL, 0, &(sealkv_update){0}));
    BAD(sealkv_watch_cursor(NULL, &bytes));
    BAD(sealkv_node_start(NULL, &(sealkv_node_options){0}, &node));
    BAD(sealkv_node_start(store, NULL, &node));
    BAD(sealkv_node_describe(NULL, &(sealkv_node_info){0}));
    BAD(sealkv_node_add(NULL, NULL, NULL, NULL));
    BAD(sealkv_node_remove(NULL, NULL, NULL, NULL));
    BAD(sealkv_node_sync(NULL, 0));
    BAD(sealkv_wait_until_confirmed(store, NULL, 0));
    BAD(sealkv_sync_describe(NULL, &(sealkv_sync_info){0}));
    BAD(sealkv_log_to(NULL, NULL));

    OK(sealkv_store_close(NULL));
    sealkv_signer_free(NULL);
    sealkv_record_free(NULL);
    sealkv_list_free(NULL);
    sealkv_watch_free(NULL);
    sealkv_node_stop(NULL);
    sealkv_bytes_free(NULL);
}

static void what_is_oversized_or_malformed_is_an_error(void) {
    sealkv_store *other;
    sealkv_record *record;
    sealkv_node *node;
    sealkv_draft draft = {.key = own("big"), .value = {"", SIZE_MAX}};
    BAD(sealkv_write(store, me, &draft, NULL));
    BAD(sealkv_write_blob(store, me, &draft, NULL));

    // It has no NUL, so valgrind would see a read that ran to its end.
    char *endless = memset(malloc(200000), 'a', 200000);
    BAD(sealkv_get(store, endless, &record));
    draft.value = (sealkv_data){endless, 16384};
    REFUSED(sealkv_write(store, me, &draft, NULL), "too_large");
    free(endless);

    BAD(sealkv_get(store, "/tmp/\xff", &record));
    BAD(sealkv_store_open("", NULL, &other));
    BAD(sealkv_store_open("unmade", &(sealkv_store_options){.memory_bytes = 1}, &other));
    BAD(sealkv_store_open("unmade", &(sealkv_store_options){.memory_bytes = SIZE_MAX}, &other));
    BAD(sealkv_store_open("unmade", &(sealkv_store_options){.threads = SIZE_MAX}, &other));
    BAD(sealkv_store_open("unmade", &(sealkv_store_options){.allowed_signers = "x"}, &other));
    BAD(sealkv_node_start(store, &(sealkv_node_options){.role = "king"}, &node));
    EXPECT(sealkv_store_open("api-core", NULL, &other) == SEALKV_DIRECTORY);
}

static void options_limit_who_writes(void) {
    sealkv_store *other;
    sealkv_draft draft = draft_of("note", "");
    sealkv_store_options options = {.allowed_signers = friends_id.account_id};
    OK(sealkv_store_open("api-other", &options, &other));
    REFUSED(sealkv_write(other, me, &draft, NULL), "permission_denied");
    OK(sealkv_store_close(other));
    OK(sealkv_store_open("api-other", &(sealkv_store_options){.read_only = true}, &other));
    EXPECT(sealkv_write(other, me, &draft, NULL) == SEALKV_STORAGE);
    EXPECT(sealkv_signer_of_store(other, &(sealkv_signer *){0}) == SEALKV_NOT_FOUND);
    BAD(sealkv_node_start(other, &(sealkv_node_options){0}, &(sealkv_node *){0}));
    EXPECT(access("api-other/writer.key", F_OK) != 0 && access("api-other/node.key", F_OK) != 0);
    OK(sealkv_store_close(other));
}

static void a_store_keeps_its_key_when_the_program_moves(void) {
    sealkv_signer *again;
    sealkv_signer_info id;
    EXPECT(chdir("api-other") == 0);
    OK(sealkv_signer_of_store(store, &again));
    OK(sealkv_signer_describe(again, &id));
    EXPECT(same(id.account_id, my_id.account_id) && chdir("..") == 0);
    sealkv_signer_free(again);
}

static void handles_outlive_their_store(void) {
    sealkv_watch *watch;
    sealkv_record *record;
    put(store, "last", "kept", &record);
    OK(sealkv_watch_open(store, NULL, NULL, &watch));
    OK(sealkv_store_close(store));
    EXPECT(sealkv_watch_next(watch, 0, &(sealkv_update){0}) == SEALKV_STORAGE);
    EXPECT(opens_to(record, NULL, NULL, "kept"));
    sealkv_watch_free(watch);
    sealkv_record_free(record);
}

static void note_a_line(void *has_logged, int level, const char *line) {
    if (level >= 1 && level <= 3 && *line) {
        __atomic_store_n((bool *)has_logged, true, __ATOMIC_SEQ_CST);
    }
}

int main(void) {
    static bool has_logged;
    EXPECT(strchr(sealkv_version(), '.') && same(sealkv_error_message(), ""));
    OK(sealkv_log_to(note_a_line, &has_logged));
    OK(sealkv_store_open("api-core", NULL, &store));
    OK(sealkv_signer_of_store(store, &me));
    OK(sealkv_signer_generate(&friend));
    OK(sealkv_signer_describe(me, &my_id));
    OK(sealkv_signer_describe(friend, &friends_id));

    keys_are_saved_and_read();
    records_are_written_read_and_deleted();
    a_sealed_value_opens_for_its_two_parties();
    a_blob_is_sealed_read_and_deleted();
    a_list_runs_over_pages();
    a_watch_resumes_at_its_cursor();
    an_edge_syncs_with_a_core();
    null_is_an_error();
    what_is_oversized_or_malformed_is_an_error();
    options_limit_who_writes();
    a_store_keeps_its_key_when_the_program_moves();
    handles_outlive_their_store();

    EXPECT(has_logged);
    sealkv_signer_free(me);
    sealkv_signer_free(friend);
    puts("all functions of the header work");
    return 0;
}
