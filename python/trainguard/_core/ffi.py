"""The one table of libtrainguard's functions and numbers. A test checks it against the headers in src/.

`ffi.tg_job_step` is the C function of that name. Each is bound when it is first used, since every Python of a
job imports this module. A `blocking` function may wait for the disk or the supervisor, and lets other threads
run. The others keep the GIL, since releasing it in every step would hand it to other threads.
"""

from __future__ import annotations

import ctypes
import os

TYPE_CHECKING = False  # importing `typing` would double what we add to every start of Python
if TYPE_CHECKING:
    from typing import Any

TG_PHASE_SAVE = 5
TG_EXIT_CODE_UNSEEN = -(2**31)
TG_RESUME_EXACT, TG_RESUME_APPROXIMATE, TG_RESUME_CONFIRMED, TG_RESUME_FAILED = range(1, 5)
TG_STAGE_SKIP, TG_STAGE_REHEARSE = 1, 2
TG_STAND_IN_IN_TOP, TG_STAND_IN_ALWAYS, TG_STAND_IN_AFTER_WRITE = range(3)
TG_STEP_HAS_LOSS, TG_STEP_ON_GPU, TG_STEP_NEW_OPTIMIZER = 1, 2, 4
TG_SAVE_TRACKED, TG_SAVE_IMPORTANT, TG_SAVE_CAN_LOAD, TG_SAVE_CHECKSUM, TG_SAVE_OPEN_FILE = 1, 2, 4, 8, 16
TG_SAVE_SOUND_WEIGHTS, TG_SAVE_NAN_WEIGHTS, TG_SAVE_REPEATABLE = 32, 64, 128
TG_SAVE_TAIL = TG_PATH_MAX = 4096
TG_HOLD_WAIT, TG_HOLD_TRY = 1, 2
TG_HOLDING_SNAPSHOTS, TG_HOLDING_STATES = 2, 3
TG_SNAPSHOT_TO_MEMORY, TG_SNAPSHOT_TO_DISK = 1, 2
TG_CAPTURE_OPTIONAL, TG_CAPTURE_AT_ONCE = 1, 3
TG_LANE_HOST, TG_LANE_OTHER, TG_LANE_GPU = range(3)
TG_ELEMENT_F16, TG_ELEMENT_BF16, TG_ELEMENT_F32, TG_ELEMENT_F64 = range(1, 5)
TG_REMEDY_ARGUMENT = 512

#: The layout of each structure that we pack, as a format of the module `struct`.
STRUCTURES = {"tg_step": "qiHHddQqIIIiiI"}

FUNCTIONS = {
    # src/job/background.h
    "tg_job_background_begin": "void()",
    # src/job/folder_view.h
    "tg_job_folder_hidden": "blocking int(text, int, text, int)",
    "tg_job_folder_share": "blocking int(text)",
    "tg_job_folder_leave": "blocking int(text)",
    # src/job/hooks.h
    "tg_job_hooks_make": "object(text, object)",
    # src/job/identity.h
    "tg_job_hash_command": "uint64(text, size)",
    "tg_job_claim_command": "text(text, size)",
    "tg_job_confirm_command": "int(text, size)",
    "tg_job_has_started": "int(text)",
    "tg_job_inherit_name": "void(text)",
    "tg_job_digest": "int64(text, size)",
    # src/job/inputs.h
    "tg_job_inputs_watch": "int(text, text, int)",
    "tg_job_inputs_begin": "void()",
    "tg_job_inputs_supplies": "int()",
    "tg_job_inputs_kept": "object(object, int)",
    "tg_job_inputs_missing": "text(int)",
    "tg_job_inputs_make_open": "object(object, object, text, object)",
    # src/job/job.h
    "tg_job_open": "void(text)",
    "tg_job_enter": "void(int)",
    "tg_job_beat": "void()",
    "tg_job_save_enter": "void()",
    "tg_job_save_leave": "void()",
    "tg_job_get_step": "int64()",
    "tg_job_set_step": "void(int64)",
    "tg_job_saves": "int()",
    "tg_job_attempt": "int()",
    "tg_job_run_folder": "text()",
    "tg_job_resume_step": "int64()",
    "tg_job_resume_time": "double()",
    "tg_job_is_edited": "int()",
    "tg_job_follows_loops": "int()",
    "tg_job_resume_label": "text()",
    "tg_job_resume_checkpoint": "text()",
    "tg_job_resumed": "blocking void(int, text)",
    "tg_job_notice": "blocking void(text)",
    "tg_job_forward": "void(int)",
    "tg_job_step": "int()",
    "tg_job_attach": "text()",
    "tg_job_become_worker": "void()",
    "tg_job_exiting": "void(int)",
    "tg_job_leave": "void(int)",
    "tg_job_preload_for": "text(text, text)",
    "tg_job_file_access_take": "blocking int()",
    "tg_job_file_access_end": "void()",
    "tg_job_console_size": "blocking int(int, int)",
    # src/job/ledger.h
    "tg_job_ledger_is_restart": "int()",
    "tg_job_ledger_has_skipped_resume_point": "int()",
    "tg_job_ledger_is_past_resume_point": "int()",
    "tg_job_ledger_inherits": "int(int64)",
    "tg_job_ledger_output": "int64()",
    "tg_job_ledger_leave": "void(text)",
    "tg_job_ledger_has_open": "void(text, int, int)",
    "tg_job_ledger_has_marks": "int()",
    "tg_job_ledger_call": "void(int, int)",
    "tg_job_ledger_begin_child": "void()",
    "tg_job_ledger_is_replaying": "int()",
    "tg_job_ledger_train": "void(double)",
    "tg_job_ledger_mark": "void(text, int)",
    "tg_job_ledger_rewind": "void(text, int)",
    "tg_job_ledger_begin_stage": "int(int64, int)",
    "tg_job_ledger_end_stage": "void()",
    "tg_job_move_on": "void()",
    "tg_job_places_hides": "int(text)",
    "tg_job_places_hidden_in": "text(text)",
    "tg_job_places_makes_again": "int(text, int)",
    "tg_job_places_reading": "text(text)",
    "tg_job_places_keep_reading": "void(text, text)",
    "tg_job_ledger_opened": "text()",
    "tg_job_audit_start": "int(object, int, int, int, int)",
    "tg_job_audit_want_names": "void(int)",
    # src/job/probe.h
    "tg_job_sample": "uint64(pointer, int)",
    "tg_job_record_step": "void(pointer)",
    "tg_job_probe": "blocking void(text, size, int64, int64)",
    # src/job/python.h
    "tg_python_find_api": "int()",
    # src/job/ranks.h
    "tg_job_rank": "int()",
    "tg_job_ranks": "int()",
    "tg_job_set_rank": "void(int, int)",
    "tg_job_shares_run": "int()",
    "tg_job_join": "void(int, int)",
    "tg_job_become_launcher": "void()",
    "tg_job_rank_ended": "blocking void(int64, int, int64, int)",
    "tg_job_recorder_await": "blocking int()",
    "tg_job_recorder_answer": "void(int, int64, text, text, text)",
    # src/job/reach.h
    "tg_job_reach_await": "blocking int64(double)",
    "tg_job_reach_answer": "void(pointer, int)",
    # src/job/reports.h
    "tg_job_exception": "blocking void(text, text, text)",
    "tg_job_cut_short": "blocking void(text)",
    "tg_job_refused": "void(text)",
    "tg_job_software": "blocking void(text)",
    "tg_job_own_way": "blocking void(text, int)",
    "tg_job_gives_option": "int()",
    "tg_job_outlook": "blocking void(int, text)",
    "tg_job_operation": "blocking void(text, text, text, int64, int64)",
    "tg_job_sample_loss": "void(float, int64, float, uint32, uint32, int)",
    "tg_job_loss": "void(int64)",
    "tg_job_diverged": "blocking void(int64, int64)",
    "tg_job_nan_origin": "blocking void(text)",
    "tg_job_offer": "void(text, text)",
    "tg_job_remedied": "blocking void(text, int, text)",
    "tg_job_hold_for_drive": "blocking int(text, int)",
    "tg_job_is_drive_error": "int(int)",
    "tg_job_hold_save": "blocking int(text, int64, double, pointer)",
    # src/job/save.h
    "tg_job_save_size": "size()",
    "tg_job_save_begin": "blocking text(pointer, text, int)",
    "tg_job_save_date": "void(pointer, int64)",
    "tg_job_save_expect": "void(pointer, uint64, uint64)",
    "tg_job_save_refused_at": "uint64(pointer)",
    "tg_job_save_is_bulk": "int(pointer)",
    "tg_job_save_commit": "blocking text(pointer)",
    "tg_job_save_end": "blocking void(pointer, text, int)",
    "tg_job_save_report_failure": "blocking void(pointer)",
    "tg_job_save_disk_was_full": "int(pointer)",
    "tg_job_save_write_back": "blocking void(text)",
    "tg_job_room_wants_size": "blocking int(text, int)",
    "tg_job_room_give_all": "blocking int(text)",
    "tg_job_room_allows": "blocking int(uint64, int)",
    "tg_job_save_buffer": "blocking void(uint64, text, int)",
    "tg_job_generation_open": "blocking pointer(text, int)",
    "tg_job_generation_sidecar": "text(pointer, text)",
    "tg_job_generation_add": "blocking int(pointer, text, int)",
    "tg_job_generation_commit": "blocking int(pointer, int)",
    "tg_job_generation_close": "blocking void(pointer, int)",
    # src/job/snapshot.h
    "tg_job_snapshot_is_on": "int()",
    "tg_job_snapshot_stop": "void()",
    "tg_job_snapshot_serve_trainer": "void(int)",
    "tg_job_snapshot_start": "int(int)",
    "tg_job_snapshot_put_off": "void()",
    "tg_job_snapshot_can_share": "int()",
    "tg_job_snapshot_share": "void(uint32, uint64)",
    "tg_job_snapshot_begin": "blocking int(text, pointer, uint64, pointer, uint32)",
    "tg_job_snapshot_end": "blocking int(int, int)",
    "tg_job_snapshot_can_use_gpu": "int()",
    "tg_job_snapshot_follow_stream": "void(int, pointer)",
    "tg_job_snapshot_copy": "blocking int(int)",
    "tg_job_snapshot_needs_check": "int()",
    "tg_job_snapshot_check": "blocking void(uint32, uint64, pointer, uint64)",
    "tg_job_snapshot_is_copying": "int()",
    "tg_job_snapshot_storage": "pointer(uint32)",
    "tg_job_snapshot_leave": "void()",
    "tg_job_snapshot_write": "blocking int(pointer, uint64)",
    "tg_job_resume_ranks": "int()",
    "tg_job_resume_part": "text()",
    "tg_job_snapshot_resumes": "int()",
    "tg_job_snapshot_open": "pointer(int, pointer)",
    "tg_job_snapshot_read": "pointer(int, uint32, uint64)",
    "tg_job_snapshot_restore": "blocking int(pointer, pointer, uint64)",
    "tg_job_snapshot_close": "void()",
    # src/job/snapshot_digests.h
    "tg_job_snapshot_checksum": "uint32(uint32, pointer, uint64)",
    "tg_job_snapshot_digest": "uint64(pointer, uint64, int)",
    # src/job/snapshot_frozen.h
    "tg_job_snapshot_write_frozen": "blocking int(text, pointer, uint64, pointer, uint64, uint32)",
    # src/job/snapshot_last.h
    "tg_job_snapshot_keep_last": "blocking int(text)",
    # src/job/stand_ins.h
    "tg_job_stand_in": "object(object, object, object, object, text, text, int)",
    "tg_job_type_changed": "void(object)",
    # src/job/standby.h
    "tg_job_standby_open": "int(text, int)",
    "tg_job_standby_has_stepped": "int()",
    "tg_job_standby_hand_over": "void()",
    "tg_job_standby_begin_recipe": "void(text)",
    "tg_job_standby_record": "int(text)",
    "tg_job_standby_behind": "int64(int64)",
    "tg_job_standby_take_place": "int()",
    "tg_job_standby_split": "void(int64)",
    "tg_job_standby_recipe": "text()",
    "tg_job_standby_refuse": "void(int, int)",
    "tg_job_standby_await": "blocking int(int)",
    "tg_job_standby_argument": "text(int)",
    "tg_job_standby_variable": "text(int)",
    "tg_job_standby_accept": "void()",
    # src/job/trace.h
    "tg_job_trace": "void(object, object, object)",
}

_TYPES = {
    "void": None,
    "int": ctypes.c_int,
    "int64": ctypes.c_int64,
    "uint32": ctypes.c_uint32,
    "uint64": ctypes.c_uint64,
    "size": ctypes.c_size_t,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "text": ctypes.c_char_p,
    "pointer": ctypes.c_void_p,
    "object": ctypes.py_object,
}

PATH = os.environ["TRAINGUARD_LIBRARY"]
_quick, _blocking = ctypes.PyDLL(PATH), ctypes.CDLL(PATH)


def __getattr__(name: str) -> Any:
    if name not in FUNCTIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    head, _, parameters = FUNCTIONS[name].rstrip(")").partition("(")
    blocks, _, result = head.rpartition(" ")
    function: Any = (_blocking if blocks else _quick)[name]
    function.restype = _TYPES[result]
    function.argtypes = [_TYPES[each] for each in parameters.split(", ") if each]
    globals()[name] = function
    return function
