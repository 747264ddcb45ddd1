<abi-corpus version='2.1' architecture='elf-amd-x86_64' soname='libforebay.so.0'>
  <elf-function-symbols>
    <elf-symbol name='forebay_alloc' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_alloc_aligned' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_alloc_ready' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_block_find' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_copy' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_copy_sync' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_default_pool' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_event_acquire' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_event_release' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_fence_destroy' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_fence_event' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_fence_query' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_fence_record' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_fence_synchronize' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_fence_wait' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_fill' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_fill_sync' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_free' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_ipc_close' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_ipc_export' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_ipc_open' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_last_cuda_error' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_last_error' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_blocks' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_configure' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_create' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_destroy' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_lanes' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_largest_fit' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_reset_peaks' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_set_access' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_set_oom_handler' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_stats' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_stats_json' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_trim' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_pool_validate' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_scope_begin' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_scope_end' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_status_name' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_stream_acquire' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_stream_release' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_thread_idle' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_use' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_version' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_wide_fences_hold' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='forebay_wide_fences_release' version='FOREBAY_0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='./src/base/error.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <enum-decl name='forebay_status' id='92c5a011'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FOREBAY_OK' value='0'/>
      <enumerator name='FOREBAY_E_INVALID' value='1'/>
      <enumerator name='FOREBAY_E_BAD_OPTION' value='2'/>
      <enumerator name='FOREBAY_E_BAD_POINTER' value='3'/>
      <enumerator name='FOREBAY_E_OUT_OF_MEMORY' value='4'/>
      <enumerator name='FOREBAY_E_FENCE_FORBIDDEN' value='5'/>
      <enumerator name='FOREBAY_E_HOST_MEMORY' value='6'/>
      <enumerator name='FOREBAY_E_NO_DEVICE' value='7'/>
      <enumerator name='FOREBAY_E_CUDA' value='8'/>
      <enumerator name='FOREBAY_E_WRONG_CONTEXT' value='9'/>
      <enumerator name='FOREBAY_E_CONTEXT_LOST' value='10'/>
      <enumerator name='FOREBAY_E_UNSUPPORTED' value='11'/>
      <enumerator name='FOREBAY_E_SHUTDOWN' value='12'/>
      <enumerator name='FOREBAY_E_CORRUPTED' value='13'/>
      <enumerator name='FOREBAY_E_IO' value='14'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <typedef-decl name='forebay_status' type-id='92c5a011' id='6aefbf55'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <function-decl name='forebay_last_error' mangled-name='forebay_last_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_last_error@@FOREBAY_0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='forebay_last_cuda_error' mangled-name='forebay_last_cuda_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_last_cuda_error@@FOREBAY_0'>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='forebay_status_name' mangled-name='forebay_status_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_status_name@@FOREBAY_0'>
      <parameter type-id='6aefbf55' name='status'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='forebay_version' mangled-name='forebay_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_version@@FOREBAY_0'>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/order/cache.c' language='LANG_C11'>
    <typedef-decl name='forebay_event' type-id='f42181b7' id='96e6c311'/>
    <typedef-decl name='forebay_stream' type-id='075513f9' id='ce01c12b'/>
    <pointer-type-def type-id='eb2dc9ef' size-in-bits='64' id='f42181b7'/>
    <pointer-type-def type-id='20f43441' size-in-bits='64' id='075513f9'/>
    <pointer-type-def type-id='96e6c311' size-in-bits='64' id='f3d8d6d4'/>
    <pointer-type-def type-id='ce01c12b' size-in-bits='64' id='e8f2c418'/>
    <class-decl name='CUevent_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='eb2dc9ef'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43441'/>
    <function-decl name='forebay_stream_acquire' mangled-name='forebay_stream_acquire' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_stream_acquire@@FOREBAY_0'>
      <parameter type-id='95e97e5e' name='device'/>
      <parameter type-id='e8f2c418' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_stream_release' mangled-name='forebay_stream_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_stream_release@@FOREBAY_0'>
      <parameter type-id='ce01c12b' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_event_acquire' mangled-name='forebay_event_acquire' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_event_acquire@@FOREBAY_0'>
      <parameter type-id='95e97e5e' name='device'/>
      <parameter type-id='f3d8d6d4' name='event'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_event_release' mangled-name='forebay_event_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_event_release@@FOREBAY_0'>
      <parameter type-id='96e6c311' name='event'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/order/capture.c' language='LANG_C11'>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='forebay_wide_fences_hold' mangled-name='forebay_wide_fences_hold' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_wide_fences_hold@@FOREBAY_0'>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='forebay_wide_fences_release' mangled-name='forebay_wide_fences_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_wide_fences_release@@FOREBAY_0'>
      <return type-id='48b5725f'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/order/copy.c' language='LANG_C11'>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43442'/>
    <function-decl name='forebay_copy' mangled-name='forebay_copy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_copy@@FOREBAY_0'>
      <parameter type-id='eaa32e2f' name='to'/>
      <parameter type-id='eaa32e2f' name='from'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_copy_sync' mangled-name='forebay_copy_sync' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_copy_sync@@FOREBAY_0'>
      <parameter type-id='eaa32e2f' name='to'/>
      <parameter type-id='eaa32e2f' name='from'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_fill' mangled-name='forebay_fill' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_fill@@FOREBAY_0'>
      <parameter type-id='eaa32e2f' name='to'/>
      <parameter type-id='95e97e5e' name='byte'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_fill_sync' mangled-name='forebay_fill_sync' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_fill_sync@@FOREBAY_0'>
      <parameter type-id='eaa32e2f' name='to'/>
      <parameter type-id='95e97e5e' name='byte'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/order/fence.c' language='LANG_C11'>
    <typedef-decl name='forebay_fence' type-id='97606373' id='e6a80594'/>
    <qualified-type-def type-id='e6a80594' const='yes' id='9b8132e4'/>
    <pointer-type-def type-id='9b8132e4' size-in-bits='64' id='9a62fa4a'/>
    <pointer-type-def type-id='e6a80594' size-in-bits='64' id='45362ae3'/>
    <pointer-type-def type-id='45362ae3' size-in-bits='64' id='bd455a6b'/>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <class-decl name='CUevent_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='eb2dc9f0'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43443'/>
    <class-decl name='forebay_fence' is-struct='yes' visibility='default' is-declaration-only='yes' id='97606373'/>
    <function-decl name='forebay_fence_record' mangled-name='forebay_fence_record' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_fence_record@@FOREBAY_0'>
      <parameter type-id='ce01c12b' name='stream'/>
      <parameter type-id='bd455a6b' name='fence'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_fence_wait' mangled-name='forebay_fence_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_fence_wait@@FOREBAY_0'>
      <parameter type-id='45362ae3' name='fence'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_fence_query' mangled-name='forebay_fence_query' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_fence_query@@FOREBAY_0'>
      <parameter type-id='45362ae3' name='fence'/>
      <parameter type-id='7292109c' name='done'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_fence_synchronize' mangled-name='forebay_fence_synchronize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_fence_synchronize@@FOREBAY_0'>
      <parameter type-id='45362ae3' name='fence'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_fence_event' mangled-name='forebay_fence_event' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_fence_event@@FOREBAY_0'>
      <parameter type-id='9a62fa4a' name='fence'/>
      <return type-id='96e6c311'/>
    </function-decl>
    <function-decl name='forebay_fence_destroy' mangled-name='forebay_fence_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_fence_destroy@@FOREBAY_0'>
      <parameter type-id='45362ae3' name='fence'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/alloc.c' language='LANG_C11'>
    <typedef-decl name='forebay_pool' type-id='84df6ec0' id='309149d1'/>
    <pointer-type-def type-id='309149d1' size-in-bits='64' id='ff044956'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43444'/>
    <function-decl name='forebay_alloc' mangled-name='forebay_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_alloc@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <parameter type-id='63e171df' name='ptr'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_alloc_aligned' mangled-name='forebay_alloc_aligned' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_alloc_aligned@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='b59d7dce' name='alignment'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <parameter type-id='63e171df' name='ptr'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_alloc_ready' mangled-name='forebay_alloc_ready' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_alloc_ready@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <parameter type-id='b59d7dce' name='alignment'/>
      <parameter type-id='63e171df' name='ptr'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <class-decl name='forebay_pool' is-struct='yes' visibility='default' is-declaration-only='yes' id='84df6ec0'/>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/free.c' language='LANG_C11'>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43445'/>
    <function-decl name='forebay_free' mangled-name='forebay_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_free@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='eaa32e2f' name='ptr'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/ipc.c' language='LANG_C11'>
    <class-decl name='forebay_ipc_handle' size-in-bits='640' is-struct='yes' visibility='default' id='3c902a4b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='chunk' type-id='b1888bf8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='offset_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='forebay_ipc_handle' type-id='3c902a4b' id='2bfb6872'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <array-type-def dimensions='1' type-id='002ac4a6' size-in-bits='512' id='b1888bf8'>
      <subrange length='64' type-id='f0981eeb' id='b10be967'/>
    </array-type-def>
    <qualified-type-def type-id='2bfb6872' const='yes' id='34a232a2'/>
    <pointer-type-def type-id='34a232a2' size-in-bits='64' id='63558c18'/>
    <pointer-type-def type-id='2bfb6872' size-in-bits='64' id='ca4efe6b'/>
    <function-decl name='forebay_ipc_export' mangled-name='forebay_ipc_export' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_ipc_export@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='eaa32e2f' name='ptr'/>
      <parameter type-id='ca4efe6b' name='handle'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_ipc_open' mangled-name='forebay_ipc_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_ipc_open@@FOREBAY_0'>
      <parameter type-id='95e97e5e' name='device'/>
      <parameter type-id='63558c18' name='handle'/>
      <parameter type-id='63e171df' name='ptr'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_ipc_close' mangled-name='forebay_ipc_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_ipc_close@@FOREBAY_0'>
      <parameter type-id='eaa32e2f' name='ptr'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/json.c' language='LANG_C11'>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <class-decl name='forebay_pool' is-struct='yes' visibility='default' is-declaration-only='yes' id='84df6ec1'/>
    <function-decl name='forebay_pool_stats_json' mangled-name='forebay_pool_stats_json' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_stats_json@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='26a90f95' name='text'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='78c01427' name='length'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/pool.c' language='LANG_C11'>
    <enum-decl name='forebay_oom_answer' id='46134f0f'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FOREBAY_OOM_FAIL' value='0'/>
      <enumerator name='FOREBAY_OOM_RETRY' value='1'/>
    </enum-decl>
    <typedef-decl name='forebay_oom_answer' type-id='46134f0f' id='a831ea03'/>
    <typedef-decl name='forebay_oom_handler' type-id='05442873' id='58050ed7'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <pointer-type-def type-id='5f86040f' size-in-bits='64' id='05442873'/>
    <function-decl name='forebay_pool_configure' mangled-name='forebay_pool_configure' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_configure@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='80f4b756' name='text'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_pool_set_access' mangled-name='forebay_pool_set_access' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_set_access@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='95e97e5e' name='device'/>
      <parameter type-id='95e97e5e' name='allowed'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_pool_set_oom_handler' mangled-name='forebay_pool_set_oom_handler' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_set_oom_handler@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='58050ed7' name='handler'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-type size-in-bits='64' id='5f86040f'>
      <parameter type-id='ff044956'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='f0981eec'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='a831ea03'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/registry.c' language='LANG_C11'>
    <pointer-type-def type-id='ff044956' size-in-bits='64' id='efbfae34'/>
    <function-decl name='forebay_pool_create' mangled-name='forebay_pool_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_create@@FOREBAY_0'>
      <parameter type-id='80f4b756' name='text'/>
      <parameter type-id='efbfae34' name='pool'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_default_pool' mangled-name='forebay_default_pool' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_default_pool@@FOREBAY_0'>
      <parameter type-id='95e97e5e' name='device'/>
      <parameter type-id='efbfae34' name='pool'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_pool_destroy' mangled-name='forebay_pool_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_destroy@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/stats.c' language='LANG_C11'>
    <class-decl name='forebay_block_info' size-in-bits='320' is-struct='yes' visibility='default' id='0d8b0704'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ptr' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='lane_kind' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='lane_id' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='forebay_lane_stats' size-in-bits='768' is-struct='yes' visibility='default' id='82b1ea9c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='kind' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='closed' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='live_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='live_blocks' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='peak_live_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='held_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='cached_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='largest_free_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='allocs' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='frees' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='foreign_frees' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='forebay_stats' size-in-bits='1856' is-struct='yes' visibility='default' id='400d1be1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='device' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='backing' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='limit_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='page_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='live_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='live_blocks' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='peak_live_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='peak_held_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='mapped_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='peak_mapped_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='cached_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='host_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='lanes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='allocs' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='frees' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='refusals' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='legacy_calls' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='per_thread_calls' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='explicit_calls' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='capture_calls' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='streamless_calls' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='foreign_frees' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='misses' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='records' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='waits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='host_waits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='pages_moved' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1728'>
        <var-decl name='legacy_fences' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1792'>
        <var-decl name='context_fences' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='forebay_block_info' type-id='0d8b0704' id='143cdee1'/>
    <typedef-decl name='forebay_lane_stats' type-id='82b1ea9c' id='1e5c94c9'/>
    <typedef-decl name='forebay_stats' type-id='400d1be1' id='9cc768de'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <qualified-type-def type-id='143cdee1' const='yes' id='44e12a31'/>
    <pointer-type-def type-id='44e12a31' size-in-bits='64' id='89754881'/>
    <qualified-type-def type-id='1e5c94c9' const='yes' id='26f36299'/>
    <pointer-type-def type-id='26f36299' size-in-bits='64' id='04245fc9'/>
    <pointer-type-def type-id='9cc768de' size-in-bits='64' id='ce63ae49'/>
    <pointer-type-def type-id='e9b40708' size-in-bits='64' id='ac931ed2'/>
    <pointer-type-def type-id='c3b781c8' size-in-bits='64' id='2cac3672'/>
    <function-decl name='forebay_pool_stats' mangled-name='forebay_pool_stats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_stats@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='ce63ae49' name='stats'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_pool_reset_peaks' mangled-name='forebay_pool_reset_peaks' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_reset_peaks@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_pool_largest_fit' mangled-name='forebay_pool_largest_fit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_largest_fit@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='78c01427' name='bytes'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_pool_lanes' mangled-name='forebay_pool_lanes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_lanes@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='2cac3672' name='visit'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_pool_blocks' mangled-name='forebay_pool_blocks' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_blocks@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='ac931ed2' name='visit'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-type size-in-bits='64' id='e9b40708'>
      <parameter type-id='89754881'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c3b781c8'>
      <parameter type-id='04245fc9'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/thread.c' language='LANG_C11'>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <function-decl name='forebay_thread_idle' mangled-name='forebay_thread_idle' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_thread_idle@@FOREBAY_0'>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_scope_begin' mangled-name='forebay_scope_begin' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_scope_begin@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_scope_end' mangled-name='forebay_scope_end' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_scope_end@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='5d6479ae' name='peak_bytes'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/trim.c' language='LANG_C11'>
    <function-decl name='forebay_pool_trim' mangled-name='forebay_pool_trim' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_trim@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='b59d7dce' name='keep_bytes'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/use.c' language='LANG_C11'>
    <class-decl name='CUstream_st' is-struct='yes' visibility='default' is-declaration-only='yes' id='20f43446'/>
    <function-decl name='forebay_use' mangled-name='forebay_use' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_use@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='eaa32e2f' name='ptr'/>
      <parameter type-id='ce01c12b' name='stream'/>
      <return type-id='6aefbf55'/>
    </function-decl>
    <function-decl name='forebay_block_find' mangled-name='forebay_block_find' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_block_find@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <parameter type-id='eaa32e2f' name='ptr'/>
      <parameter type-id='63e171df' name='start'/>
      <parameter type-id='78c01427' name='bytes'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='./src/pool/validate.c' language='LANG_C11'>
    <function-decl name='forebay_pool_validate' mangled-name='forebay_pool_validate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='forebay_pool_validate@@FOREBAY_0'>
      <parameter type-id='ff044956' name='pool'/>
      <return type-id='6aefbf55'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
