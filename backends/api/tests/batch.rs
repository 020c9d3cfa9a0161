//! What a `Batch` remembers, and in which order.

use sealkv_backend::{Batch, KeyRange};

#[test]
fn the_last_write_to_a_key_wins() {
    let mut batch = Batch::new();
    batch.put("column", "deleted", "value");
    batch.delete("column", "deleted");
    batch.delete("column", "put");
    batch.put("column", "put", "");
    assert_eq!(batch.get("column", b"deleted"), Some(None));
    assert_eq!(batch.get("column", b"put"), Some(Some(&b""[..])));
    assert_eq!(batch.get("column", b"untouched"), None);
    assert_eq!(batch.get("other", b"put"), None);
}

#[test]
fn a_range_lists_the_puts_and_deletes_of_one_column_in_order() {
    let mut batch = Batch::new();
    batch.delete("column", "b2");
    batch.put("column", "b1", "value");
    batch.put("column", "c", "outside");
    batch.put("other", "b3", "outside");
    let range = KeyRange::prefix(b"b");
    let writes = Vec::from_iter(batch.range("column", &range));
    assert_eq!(writes, [(&b"b1"[..], Some(&b"value"[..])), (b"b2", None)]);
    assert_eq!(batch.range("unknown", &range).count(), 0);
    assert_eq!(batch.range("column", &KeyRange::all().from(b"c").before(b"a")).count(), 0);
}

#[test]
fn columns_and_keys_come_out_sorted() {
    let mut batch = Batch::new();
    batch.put("b", [0xff], [1]);
    batch.delete("b", [0]);
    batch.put("a", [5], [2]);
    let columns = batch.into_columns().map(|(name, writes)| (name, Vec::from_iter(writes)));
    let expected = [
        ("a".to_owned(), vec![(vec![5], Some(vec![2]))]),
        ("b".to_owned(), vec![(vec![0], None), (vec![0xff], Some(vec![1]))]),
    ];
    assert_eq!(Vec::from_iter(columns), expected);
}

#[test]
fn size_covers_every_key_and_value() {
    let mut batch = Batch::new();
    assert!(batch.is_empty());
    assert_eq!(batch.size_bytes(), 0);
    batch.delete("column", [0; 500]);
    assert!(!batch.is_empty());
    batch.put("column", [1; 500], [0; 2000]);
    assert!((3000..4000).contains(&batch.size_bytes()));
}
