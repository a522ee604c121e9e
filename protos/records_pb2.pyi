from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATUS_PENDING: _ClassVar[Status]
    STATUS_PUBLISHED: _ClassVar[Status]
    STATUS_FAILED: _ClassVar[Status]
    STATUS_SKIPPED: _ClassVar[Status]
    STATUS_HELD: _ClassVar[Status]
    STATUS_REMOVED: _ClassVar[Status]

class Projection(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PROJECTION_UNKNOWN: _ClassVar[Projection]
    PROJECTION_EQUIRECTANGULAR: _ClassVar[Projection]
    PROJECTION_PINHOLE: _ClassVar[Projection]
    PROJECTION_FISHEYE: _ClassVar[Projection]

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REASON_THRESHOLD: _ClassVar[Reason]
    REASON_FIXED: _ClassVar[Reason]
    REASON_KEEP: _ClassVar[Reason]
    REASON_PROMOTED: _ClassVar[Reason]
    REASON_FALLBACK: _ClassVar[Reason]
    REASON_TRACKED: _ClassVar[Reason]
    REASON_REVIEWER: _ClassVar[Reason]
    REASON_EARLIER: _ClassVar[Reason]

class EarlierOutput(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EARLIER_OUTPUT_NONE: _ClassVar[EarlierOutput]
    EARLIER_OUTPUT_KEPT: _ClassVar[EarlierOutput]
    EARLIER_OUTPUT_WITHDRAWN: _ClassVar[EarlierOutput]
    EARLIER_OUTPUT_MODIFIED: _ClassVar[EarlierOutput]
    EARLIER_OUTPUT_OUTDATED: _ClassVar[EarlierOutput]

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_REMOVE: _ClassVar[Verdict]
    VERDICT_RELEASE: _ClassVar[Verdict]
    VERDICT_REDACT: _ClassVar[Verdict]
STATUS_PENDING: Status
STATUS_PUBLISHED: Status
STATUS_FAILED: Status
STATUS_SKIPPED: Status
STATUS_HELD: Status
STATUS_REMOVED: Status
PROJECTION_UNKNOWN: Projection
PROJECTION_EQUIRECTANGULAR: Projection
PROJECTION_PINHOLE: Projection
PROJECTION_FISHEYE: Projection
REASON_THRESHOLD: Reason
REASON_FIXED: Reason
REASON_KEEP: Reason
REASON_PROMOTED: Reason
REASON_FALLBACK: Reason
REASON_TRACKED: Reason
REASON_REVIEWER: Reason
REASON_EARLIER: Reason
EARLIER_OUTPUT_NONE: EarlierOutput
EARLIER_OUTPUT_KEPT: EarlierOutput
EARLIER_OUTPUT_WITHDRAWN: EarlierOutput
EARLIER_OUTPUT_MODIFIED: EarlierOutput
EARLIER_OUTPUT_OUTDATED: EarlierOutput
VERDICT_REMOVE: Verdict
VERDICT_RELEASE: Verdict
VERDICT_REDACT: Verdict

class Source(_message.Message):
    __slots__ = ("path", "name", "status", "cause", "digest", "index", "stamp", "pose", "is_video", "shard", "requirements")
    PATH_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    POSE_FIELD_NUMBER: _ClassVar[int]
    IS_VIDEO_FIELD_NUMBER: _ClassVar[int]
    SHARD_FIELD_NUMBER: _ClassVar[int]
    REQUIREMENTS_FIELD_NUMBER: _ClassVar[int]
    path: bytes
    name: bytes
    status: Status
    cause: str
    digest: str
    index: int
    stamp: str
    pose: Pose
    is_video: bool
    shard: int
    requirements: Requirements
    def __init__(self, path: _Optional[bytes] = ..., name: _Optional[bytes] = ..., status: _Optional[_Union[Status, str]] = ..., cause: _Optional[str] = ..., digest: _Optional[str] = ..., index: _Optional[int] = ..., stamp: _Optional[str] = ..., pose: _Optional[_Union[Pose, _Mapping]] = ..., is_video: _Optional[bool] = ..., shard: _Optional[int] = ..., requirements: _Optional[_Union[Requirements, _Mapping]] = ...) -> None: ...

class Requirements(_message.Message):
    __slots__ = ("requested_regions", "retained_regions", "is_decision_stale", "settings")
    REQUESTED_REGIONS_FIELD_NUMBER: _ClassVar[int]
    RETAINED_REGIONS_FIELD_NUMBER: _ClassVar[int]
    IS_DECISION_STALE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    requested_regions: _containers.RepeatedScalarFieldContainer[str]
    retained_regions: _containers.RepeatedScalarFieldContainer[str]
    is_decision_stale: bool
    settings: str
    def __init__(self, requested_regions: _Optional[_Iterable[str]] = ..., retained_regions: _Optional[_Iterable[str]] = ..., is_decision_stale: _Optional[bool] = ..., settings: _Optional[str] = ...) -> None: ...

class Shard(_message.Message):
    __slots__ = ("number", "sources", "tracks", "pose_files")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    POSE_FILES_FIELD_NUMBER: _ClassVar[int]
    number: int
    sources: _containers.RepeatedCompositeFieldContainer[Source]
    tracks: _containers.RepeatedScalarFieldContainer[bytes]
    pose_files: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, number: _Optional[int] = ..., sources: _Optional[_Iterable[_Union[Source, _Mapping]]] = ..., tracks: _Optional[_Iterable[bytes]] = ..., pose_files: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Lens(_message.Message):
    __slots__ = ("projection", "focal_x_px", "focal_y_px", "centre_x_px", "centre_y_px", "k1", "k2", "fov_deg", "stored_width_px", "error_deg")
    PROJECTION_FIELD_NUMBER: _ClassVar[int]
    FOCAL_X_PX_FIELD_NUMBER: _ClassVar[int]
    FOCAL_Y_PX_FIELD_NUMBER: _ClassVar[int]
    CENTRE_X_PX_FIELD_NUMBER: _ClassVar[int]
    CENTRE_Y_PX_FIELD_NUMBER: _ClassVar[int]
    K1_FIELD_NUMBER: _ClassVar[int]
    K2_FIELD_NUMBER: _ClassVar[int]
    FOV_DEG_FIELD_NUMBER: _ClassVar[int]
    STORED_WIDTH_PX_FIELD_NUMBER: _ClassVar[int]
    ERROR_DEG_FIELD_NUMBER: _ClassVar[int]
    projection: Projection
    focal_x_px: float
    focal_y_px: float
    centre_x_px: float
    centre_y_px: float
    k1: float
    k2: float
    fov_deg: float
    stored_width_px: float
    error_deg: float
    def __init__(self, projection: _Optional[_Union[Projection, str]] = ..., focal_x_px: _Optional[float] = ..., focal_y_px: _Optional[float] = ..., centre_x_px: _Optional[float] = ..., centre_y_px: _Optional[float] = ..., k1: _Optional[float] = ..., k2: _Optional[float] = ..., fov_deg: _Optional[float] = ..., stored_width_px: _Optional[float] = ..., error_deg: _Optional[float] = ...) -> None: ...

class Pose(_message.Message):
    __slots__ = ("latitude_deg", "longitude_deg", "east_m", "north_m", "altitude_m", "time_s", "time_lacks_zone", "heading_deg", "pitch_deg", "roll_deg", "position_error_m", "angle_error_deg", "lens", "camera", "run", "origin", "is_surveyed", "depth_path", "depth_scale", "note", "heading_is_magnetic")
    LATITUDE_DEG_FIELD_NUMBER: _ClassVar[int]
    LONGITUDE_DEG_FIELD_NUMBER: _ClassVar[int]
    EAST_M_FIELD_NUMBER: _ClassVar[int]
    NORTH_M_FIELD_NUMBER: _ClassVar[int]
    ALTITUDE_M_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    TIME_LACKS_ZONE_FIELD_NUMBER: _ClassVar[int]
    HEADING_DEG_FIELD_NUMBER: _ClassVar[int]
    PITCH_DEG_FIELD_NUMBER: _ClassVar[int]
    ROLL_DEG_FIELD_NUMBER: _ClassVar[int]
    POSITION_ERROR_M_FIELD_NUMBER: _ClassVar[int]
    ANGLE_ERROR_DEG_FIELD_NUMBER: _ClassVar[int]
    LENS_FIELD_NUMBER: _ClassVar[int]
    CAMERA_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    IS_SURVEYED_FIELD_NUMBER: _ClassVar[int]
    DEPTH_PATH_FIELD_NUMBER: _ClassVar[int]
    DEPTH_SCALE_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    HEADING_IS_MAGNETIC_FIELD_NUMBER: _ClassVar[int]
    latitude_deg: float
    longitude_deg: float
    east_m: float
    north_m: float
    altitude_m: float
    time_s: float
    time_lacks_zone: bool
    heading_deg: float
    pitch_deg: float
    roll_deg: float
    position_error_m: float
    angle_error_deg: float
    lens: Lens
    camera: str
    run: str
    origin: bytes
    is_surveyed: bool
    depth_path: bytes
    depth_scale: float
    note: str
    heading_is_magnetic: bool
    def __init__(self, latitude_deg: _Optional[float] = ..., longitude_deg: _Optional[float] = ..., east_m: _Optional[float] = ..., north_m: _Optional[float] = ..., altitude_m: _Optional[float] = ..., time_s: _Optional[float] = ..., time_lacks_zone: _Optional[bool] = ..., heading_deg: _Optional[float] = ..., pitch_deg: _Optional[float] = ..., roll_deg: _Optional[float] = ..., position_error_m: _Optional[float] = ..., angle_error_deg: _Optional[float] = ..., lens: _Optional[_Union[Lens, _Mapping]] = ..., camera: _Optional[str] = ..., run: _Optional[str] = ..., origin: _Optional[bytes] = ..., is_surveyed: _Optional[bool] = ..., depth_path: _Optional[bytes] = ..., depth_scale: _Optional[float] = ..., note: _Optional[str] = ..., heading_is_magnetic: _Optional[bool] = ...) -> None: ...

class View(_message.Message):
    __slots__ = ("run", "number", "leg", "cameras", "time_s", "east_m", "north_m", "up_m", "heading_deg", "pitch_deg", "roll_deg", "position_error_m", "heading_error_deg", "tilt_error_deg")
    RUN_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    LEG_FIELD_NUMBER: _ClassVar[int]
    CAMERAS_FIELD_NUMBER: _ClassVar[int]
    TIME_S_FIELD_NUMBER: _ClassVar[int]
    EAST_M_FIELD_NUMBER: _ClassVar[int]
    NORTH_M_FIELD_NUMBER: _ClassVar[int]
    UP_M_FIELD_NUMBER: _ClassVar[int]
    HEADING_DEG_FIELD_NUMBER: _ClassVar[int]
    PITCH_DEG_FIELD_NUMBER: _ClassVar[int]
    ROLL_DEG_FIELD_NUMBER: _ClassVar[int]
    POSITION_ERROR_M_FIELD_NUMBER: _ClassVar[int]
    HEADING_ERROR_DEG_FIELD_NUMBER: _ClassVar[int]
    TILT_ERROR_DEG_FIELD_NUMBER: _ClassVar[int]
    run: str
    number: int
    leg: int
    cameras: int
    time_s: float
    east_m: float
    north_m: float
    up_m: float
    heading_deg: float
    pitch_deg: float
    roll_deg: float
    position_error_m: float
    heading_error_deg: float
    tilt_error_deg: float
    def __init__(self, run: _Optional[str] = ..., number: _Optional[int] = ..., leg: _Optional[int] = ..., cameras: _Optional[int] = ..., time_s: _Optional[float] = ..., east_m: _Optional[float] = ..., north_m: _Optional[float] = ..., up_m: _Optional[float] = ..., heading_deg: _Optional[float] = ..., pitch_deg: _Optional[float] = ..., roll_deg: _Optional[float] = ..., position_error_m: _Optional[float] = ..., heading_error_deg: _Optional[float] = ..., tilt_error_deg: _Optional[float] = ...) -> None: ...

class Page(_message.Message):
    __slots__ = ("width", "height", "orientation", "wraps", "examined_share", "boxes", "scores", "kinds", "padded", "outlined", "outlines", "network_scores")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    ORIENTATION_FIELD_NUMBER: _ClassVar[int]
    WRAPS_FIELD_NUMBER: _ClassVar[int]
    EXAMINED_SHARE_FIELD_NUMBER: _ClassVar[int]
    BOXES_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    PADDED_FIELD_NUMBER: _ClassVar[int]
    OUTLINED_FIELD_NUMBER: _ClassVar[int]
    OUTLINES_FIELD_NUMBER: _ClassVar[int]
    NETWORK_SCORES_FIELD_NUMBER: _ClassVar[int]
    width: int
    height: int
    orientation: int
    wraps: bool
    examined_share: float
    boxes: bytes
    scores: bytes
    kinds: bytes
    padded: bool
    outlined: bytes
    outlines: bytes
    network_scores: bytes
    def __init__(self, width: _Optional[int] = ..., height: _Optional[int] = ..., orientation: _Optional[int] = ..., wraps: _Optional[bool] = ..., examined_share: _Optional[float] = ..., boxes: _Optional[bytes] = ..., scores: _Optional[bytes] = ..., kinds: _Optional[bytes] = ..., padded: _Optional[bool] = ..., outlined: _Optional[bytes] = ..., outlines: _Optional[bytes] = ..., network_scores: _Optional[bytes] = ...) -> None: ...

class Film(_message.Message):
    __slots__ = ("frames", "first", "stop", "every", "rate", "stream", "codec", "encoder", "is_copyable", "cuts", "dropped", "frame_offset", "examined_frames")
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    EVERY_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    CODEC_FIELD_NUMBER: _ClassVar[int]
    ENCODER_FIELD_NUMBER: _ClassVar[int]
    IS_COPYABLE_FIELD_NUMBER: _ClassVar[int]
    CUTS_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    FRAME_OFFSET_FIELD_NUMBER: _ClassVar[int]
    EXAMINED_FRAMES_FIELD_NUMBER: _ClassVar[int]
    frames: int
    first: int
    stop: int
    every: int
    rate: float
    stream: int
    codec: str
    encoder: str
    is_copyable: bool
    cuts: _containers.RepeatedScalarFieldContainer[int]
    dropped: _containers.RepeatedScalarFieldContainer[str]
    frame_offset: int
    examined_frames: int
    def __init__(self, frames: _Optional[int] = ..., first: _Optional[int] = ..., stop: _Optional[int] = ..., every: _Optional[int] = ..., rate: _Optional[float] = ..., stream: _Optional[int] = ..., codec: _Optional[str] = ..., encoder: _Optional[str] = ..., is_copyable: _Optional[bool] = ..., cuts: _Optional[_Iterable[int]] = ..., dropped: _Optional[_Iterable[str]] = ..., frame_offset: _Optional[int] = ..., examined_frames: _Optional[int] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("format_version", "source", "model_id", "pose", "pages", "reused", "view", "film", "extra_streams")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    POSE_FIELD_NUMBER: _ClassVar[int]
    PAGES_FIELD_NUMBER: _ClassVar[int]
    REUSED_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    FILM_FIELD_NUMBER: _ClassVar[int]
    EXTRA_STREAMS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    source: Source
    model_id: str
    pose: Pose
    pages: _containers.RepeatedCompositeFieldContainer[Page]
    reused: bool
    view: View
    film: Film
    extra_streams: _containers.RepeatedCompositeFieldContainer[Frame]
    def __init__(self, format_version: _Optional[int] = ..., source: _Optional[_Union[Source, _Mapping]] = ..., model_id: _Optional[str] = ..., pose: _Optional[_Union[Pose, _Mapping]] = ..., pages: _Optional[_Iterable[_Union[Page, _Mapping]]] = ..., reused: _Optional[bool] = ..., view: _Optional[_Union[View, _Mapping]] = ..., film: _Optional[_Union[Film, _Mapping]] = ..., extra_streams: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ...) -> None: ...

class Span(_message.Message):
    __slots__ = ("format_version", "first", "stop", "page", "frames", "steps", "motions", "hidden_scores", "examined_flags")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    MOTIONS_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_SCORES_FIELD_NUMBER: _ClassVar[int]
    EXAMINED_FLAGS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    first: int
    stop: int
    page: Page
    frames: bytes
    steps: bytes
    motions: bytes
    hidden_scores: _containers.RepeatedScalarFieldContainer[float]
    examined_flags: bytes
    def __init__(self, format_version: _Optional[int] = ..., first: _Optional[int] = ..., stop: _Optional[int] = ..., page: _Optional[_Union[Page, _Mapping]] = ..., frames: _Optional[bytes] = ..., steps: _Optional[bytes] = ..., motions: _Optional[bytes] = ..., hidden_scores: _Optional[_Iterable[float]] = ..., examined_flags: _Optional[bytes] = ...) -> None: ...

class Region(_message.Message):
    __slots__ = ("page", "left", "top", "right", "bottom", "ellipse", "reason", "kind", "score", "identity", "first_frame", "last_frame", "outline", "rounded_box")
    PAGE_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    BOTTOM_FIELD_NUMBER: _ClassVar[int]
    ELLIPSE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    FIRST_FRAME_FIELD_NUMBER: _ClassVar[int]
    LAST_FRAME_FIELD_NUMBER: _ClassVar[int]
    OUTLINE_FIELD_NUMBER: _ClassVar[int]
    ROUNDED_BOX_FIELD_NUMBER: _ClassVar[int]
    page: int
    left: int
    top: int
    right: int
    bottom: int
    ellipse: bool
    reason: Reason
    kind: str
    score: float
    identity: int
    first_frame: int
    last_frame: int
    outline: _containers.RepeatedScalarFieldContainer[float]
    rounded_box: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, page: _Optional[int] = ..., left: _Optional[int] = ..., top: _Optional[int] = ..., right: _Optional[int] = ..., bottom: _Optional[int] = ..., ellipse: _Optional[bool] = ..., reason: _Optional[_Union[Reason, str]] = ..., kind: _Optional[str] = ..., score: _Optional[float] = ..., identity: _Optional[int] = ..., first_frame: _Optional[int] = ..., last_frame: _Optional[int] = ..., outline: _Optional[_Iterable[float]] = ..., rounded_box: _Optional[_Iterable[float]] = ...) -> None: ...

class Plan(_message.Message):
    __slots__ = ("frame", "style", "regions", "kept", "doubt", "review", "neighbours", "priority", "hints", "dropped", "reviewer", "reviewed", "blocks", "policy_digest")
    FRAME_FIELD_NUMBER: _ClassVar[int]
    STYLE_FIELD_NUMBER: _ClassVar[int]
    REGIONS_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    DOUBT_FIELD_NUMBER: _ClassVar[int]
    REVIEW_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURS_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    HINTS_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    REVIEWER_FIELD_NUMBER: _ClassVar[int]
    REVIEWED_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    POLICY_DIGEST_FIELD_NUMBER: _ClassVar[int]
    frame: Frame
    style: str
    regions: _containers.RepeatedCompositeFieldContainer[Region]
    kept: _containers.RepeatedCompositeFieldContainer[Region]
    doubt: float
    review: _containers.RepeatedCompositeFieldContainer[Region]
    neighbours: _containers.RepeatedScalarFieldContainer[int]
    priority: float
    hints: _containers.RepeatedCompositeFieldContainer[Region]
    dropped: _containers.RepeatedCompositeFieldContainer[Region]
    reviewer: str
    reviewed: str
    blocks: int
    policy_digest: str
    def __init__(self, frame: _Optional[_Union[Frame, _Mapping]] = ..., style: _Optional[str] = ..., regions: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., kept: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., doubt: _Optional[float] = ..., review: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., neighbours: _Optional[_Iterable[int]] = ..., priority: _Optional[float] = ..., hints: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., dropped: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., reviewer: _Optional[str] = ..., reviewed: _Optional[str] = ..., blocks: _Optional[int] = ..., policy_digest: _Optional[str] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("format_version", "plan", "output_digest", "recipe_digest", "area", "replaced_area", "unchanged", "promoted_area", "fallback_area", "time", "replaced_digest", "output_stamp", "earlier_output", "earlier_output_path", "dropped")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    RECIPE_DIGEST_FIELD_NUMBER: _ClassVar[int]
    AREA_FIELD_NUMBER: _ClassVar[int]
    REPLACED_AREA_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    PROMOTED_AREA_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_AREA_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    REPLACED_DIGEST_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_STAMP_FIELD_NUMBER: _ClassVar[int]
    EARLIER_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    EARLIER_OUTPUT_PATH_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    plan: Plan
    output_digest: str
    recipe_digest: str
    area: float
    replaced_area: float
    unchanged: bool
    promoted_area: float
    fallback_area: float
    time: str
    replaced_digest: str
    output_stamp: str
    earlier_output: EarlierOutput
    earlier_output_path: bytes
    dropped: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, format_version: _Optional[int] = ..., plan: _Optional[_Union[Plan, _Mapping]] = ..., output_digest: _Optional[str] = ..., recipe_digest: _Optional[str] = ..., area: _Optional[float] = ..., replaced_area: _Optional[float] = ..., unchanged: _Optional[bool] = ..., promoted_area: _Optional[float] = ..., fallback_area: _Optional[float] = ..., time: _Optional[str] = ..., replaced_digest: _Optional[str] = ..., output_stamp: _Optional[str] = ..., earlier_output: _Optional[_Union[EarlierOutput, str]] = ..., earlier_output_path: _Optional[bytes] = ..., dropped: _Optional[_Iterable[str]] = ...) -> None: ...

class Decision(_message.Message):
    __slots__ = ("format_version", "source", "verdict", "added", "dropped", "confirmed", "reviewer", "time", "classes")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    REVIEWER_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    source: Source
    verdict: Verdict
    added: _containers.RepeatedCompositeFieldContainer[Region]
    dropped: _containers.RepeatedCompositeFieldContainer[Region]
    confirmed: _containers.RepeatedCompositeFieldContainer[Region]
    reviewer: str
    time: str
    classes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, format_version: _Optional[int] = ..., source: _Optional[_Union[Source, _Mapping]] = ..., verdict: _Optional[_Union[Verdict, str]] = ..., added: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., dropped: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., confirmed: _Optional[_Iterable[_Union[Region, _Mapping]]] = ..., reviewer: _Optional[str] = ..., time: _Optional[str] = ..., classes: _Optional[_Iterable[str]] = ...) -> None: ...

class Stretch(_message.Message):
    __slots__ = ("packet", "position", "seek_time", "keyframe", "first", "stop", "next_packet", "next_keyframe")
    PACKET_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    SEEK_TIME_FIELD_NUMBER: _ClassVar[int]
    KEYFRAME_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    NEXT_PACKET_FIELD_NUMBER: _ClassVar[int]
    NEXT_KEYFRAME_FIELD_NUMBER: _ClassVar[int]
    packet: int
    position: int
    seek_time: int
    keyframe: int
    first: int
    stop: int
    next_packet: int
    next_keyframe: int
    def __init__(self, packet: _Optional[int] = ..., position: _Optional[int] = ..., seek_time: _Optional[int] = ..., keyframe: _Optional[int] = ..., first: _Optional[int] = ..., stop: _Optional[int] = ..., next_packet: _Optional[int] = ..., next_keyframe: _Optional[int] = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("receipt", "index", "count", "stretch", "varies")
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    STRETCH_FIELD_NUMBER: _ClassVar[int]
    VARIES_FIELD_NUMBER: _ClassVar[int]
    receipt: Receipt
    index: int
    count: int
    stretch: Stretch
    varies: bool
    def __init__(self, receipt: _Optional[_Union[Receipt, _Mapping]] = ..., index: _Optional[int] = ..., count: _Optional[int] = ..., stretch: _Optional[_Union[Stretch, _Mapping]] = ..., varies: _Optional[bool] = ...) -> None: ...

class Cover(_message.Message):
    __slots__ = ("page", "frames", "tracks", "reasons")
    PAGE_FIELD_NUMBER: _ClassVar[int]
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    page: Page
    frames: bytes
    tracks: bytes
    reasons: bytes
    def __init__(self, page: _Optional[_Union[Page, _Mapping]] = ..., frames: _Optional[bytes] = ..., tracks: _Optional[bytes] = ..., reasons: _Optional[bytes] = ...) -> None: ...
