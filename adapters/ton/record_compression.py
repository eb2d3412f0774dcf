"""Lossless compression of a transaction's JSON, most of which is the same in every transaction."""

from compression import zstd

# Never change it: stored rows can only be read with it.
_DICTIONARY = zstd.ZstdDict(
    b'"in_msg":{"value":null,"fwd_fee":null,"ihr_fee":null,"created_lt":null,"created_at":null,'
    b'"import_fee":"0","ihr_disabled":null,"hash":"=","bounce":null,"bounced":null,'
    b'"value_extra_currencies":null,"source":null,"opcode":null,"hash_norm":""gas_limit":"0",'
    b'"gas_credit":"10000","decoded_opcode":"jetton_transfer","extra_flags":"0",'
    b'"in_msg_tx_hash":"out_msg_tx_hash":"trace_external_hash":{"account":"0:","hash":"=","lt":"",'
    b'"prev_trans_hash":"=","prev_trans_lt":"","now":1,"orig_status":"active",'
    b'"end_status":"active","total_fees":"","total_fees_extra_currencies":{},'
    b'"description":{"type":"ord","credit_first":true,"storage_ph":{"storage_fees_collected":"0",'
    b'"status_change":"unchanged"},"credit_ph":{"credit":"0000"},"compute_ph":{"skipped":false,'
    b'"success":true,"msg_state_used":false,"account_activated":false,"gas_fees":"","gas_used":"",'
    b'"gas_limit":"1000000","mode":0,"exit_code":0,"vm_steps":,'
    b'"vm_init_state_hash":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=",'
    b'"vm_final_state_hash":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="},'
    b'"action":{"success":true,"valid":true,"no_funds":false,"status_change":"unchanged",'
    b'"total_fwd_fees":"","total_action_fees":"","result_code":0,"tot_actions":1,"spec_actions":0,'
    b'"skipped_actions":0,"msgs_created":1,"action_list_hash":"=","tot_msg_size":{"cells":"",'
    b'"bits":""}},"aborted":false,"destroyed":false},"in_msg":{"value":"0000","fwd_fee":"",'
    b'"ihr_fee":"0","created_lt":"","created_at":"","import_fee":null,"ihr_disabled":true,'
    b'"hash":"=","bounce":false,"bounced":false,"value_extra_currencies":{},"source":"0:",'
    b'"destination":"0:","opcode":"0x","message_content":{"hash":"=","body":"te6cc",'
    b'"decoded":null},"init_state":null},"out_msgs":[{"value":"}],"trace_id":"=",'
    b'"mc_block_seqno":,"block_ref":{"workchain":0,"shard":"8000000000000000","seqno":},'
    b'"account_state_before":{"hash":"=","balance":"","extra_currencies":{},'
    b'"account_status":"active","frozen_hash":null,"data_hash":"=","code_hash":"="},'
    b'"account_state_after":{"hash":"="},"emulated":false,"finality":"finalized"}',
    is_raw=True,
)


def compress_record(document: bytes) -> bytes:
    return zstd.compress(document, zstd_dict=_DICTIONARY)


def decompress_record(stored: bytes) -> bytes:
    """Return the JSON in `stored`. Rows from before schema revision 0002 are not compressed."""
    stored = bytes(stored)  # psycopg2 returns a memoryview.
    return stored if stored.startswith(b"{") else zstd.decompress(stored, _DICTIONARY)
