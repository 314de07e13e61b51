"""The firehose through loss, trimming and faults. tests/contract/test_firehose.py has its route."""
