// A sensor that stores a sealed reading whether or not its link is up.
//
//   sensor DIRECTORY READING                    lists the earlier readings, and stores this one
//   sensor DIRECTORY READING HOST:PORT NODE_ID  also sends them to that node

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <sealkv.h>

static void check(sealkv_status status) {
    if (status != SEALKV_OK) {
        fprintf(stderr, "error: %s\n", sealkv_error_message());
        exit(1);
    }
}

// Prints the readings under `prefix`, and returns their number.
static unsigned print_readings(sealkv_store *store, sealkv_signer *me, const char *prefix) {
    sealkv_list *list;
    sealkv_status status = sealkv_list_open(store, prefix, NULL, &list);
    if (status == SEALKV_NOT_READY) {
        return 0;
    }
    check(status);

    unsigned count = 0;
    sealkv_record *record;
    while ((status = sealkv_list_next(list, &record)) != SEALKV_NOT_FOUND) {
        check(status);
        sealkv_record_info info;
        sealkv_bytes value;
        check(sealkv_record_describe(record, &info));
        check(sealkv_record_open(record, me, NULL, &value));
        printf("%" PRIu64 " %s\n", info.issue_time_ms, (const char *)value.data);
        sealkv_bytes_free(&value);
        sealkv_record_free(record);
        count++;
    }
    sealkv_list_free(list);
    return count;
}

static void sync_with(sealkv_store *store, const char *prefix, const char *peer, const char *id) {
    char subscription[160];
    snprintf(subscription, sizeof subscription, "prefix:%s", prefix);
    sealkv_node_options options = {.peers = peer, .trust = id, .subscribe = subscription};
    sealkv_node *node;
    check(sealkv_node_start(store, &options, &node));

    sealkv_status status = sealkv_node_sync(node, 60000);
    if (status == SEALKV_TIMEOUT) {
        puts("the link is down; the readings go with the next sync");
    } else {
        check(status);
        puts("every reading is confirmed");
    }
    sealkv_node_stop(node);
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 5) {
        fputs("usage: sensor DIRECTORY READING [HOST:PORT NODE_ID]\n", stderr);
        return 2;
    }
    sealkv_store_options options = {.memory_bytes = 16 << 20};
    sealkv_store *store;
    sealkv_signer *me;
    sealkv_signer_info id;
    check(sealkv_store_open(argv[1], &options, &store));
    check(sealkv_signer_of_store(store, &me));
    check(sealkv_signer_describe(me, &id));

    char prefix[128], key[160];
    snprintf(prefix, sizeof prefix, "/personal/%s/readings", id.account_id);
    // Readings are numbered, because a board's clock may give the same time twice.
    snprintf(key, sizeof key, "%s/%08u", prefix, print_readings(store, me, prefix));
    sealkv_draft draft = {.key = key, .value = {argv[2], strlen(argv[2])}, .seal = true};
    check(sealkv_write(store, me, &draft, NULL));
    printf("stored %s\n", key);

    if (argc == 5) {
        sync_with(store, prefix, argv[3], argv[4]);
    }
    sealkv_signer_free(me);
    check(sealkv_store_close(store));
    return 0;
}
