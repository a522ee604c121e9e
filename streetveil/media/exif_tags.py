"""The EXIF allow-list: licence credit, position, time, heading, camera, sensor settings and orientation."""

from PIL.ExifTags import GPS, Base


def tags_named(names: str) -> set[int]:
    return {Base[name] for name in names.split()}


_PHOTOGRAPHER = 0xA437  # Exif 3.0
CREDIT_TAGS = {*tags_named("Artist Copyright XPAuthor"), _PHOTOGRAPHER}
# TIFF/EP and some cameras store capture tags in the main directory, so both directories share this set.
CAPTURE_TAGS = tags_named(
    """
    Make Model Orientation XResolution YResolution ResolutionUnit DateTime WhitePoint PrimaryChromaticities
    YCbCrPositioning ExifVersion FlashPixVersion ComponentsConfiguration ColorSpace Gamma ExifImageWidth
    ExifImageHeight DateTimeOriginal DateTimeDigitized OffsetTime OffsetTimeOriginal OffsetTimeDigitized
    TimeZoneOffset SubsecTime SubsecTimeOriginal SubsecTimeDigitized ExposureTime FNumber ExposureProgram
    SpectralSensitivity ISOSpeedRatings SensitivityType StandardOutputSensitivity RecommendedExposureIndex ISOSpeed
    ISOSpeedLatitudeyyy ISOSpeedLatitudezzz ExposureIndex ShutterSpeedValue ApertureValue BrightnessValue
    ExposureBiasValue MaxApertureValue SubjectDistance SubjectDistanceRange MeteringMode LightSource Flash FlashEnergy
    ExposureMode WhiteBalance SceneCaptureType SceneType FileSource SensingMethod CFAPattern CustomRendered
    CompositeImage GainControl Contrast Saturation Sharpness BlackLevel BlackLevelRepeatDim DigitalZoomRatio
    AmbientTemperature Humidity Pressure WaterDepth Acceleration CameraElevationAngle FocalLength
    FocalLengthIn35mmFilm FocalPlaneXResolution FocalPlaneYResolution FocalPlaneResolutionUnit LensSpecification
    LensMake LensModel
    """
)
POSITION_TAGS = set(GPS) - {GPS.GPSAreaInformation}
INTEROPERABILITY_TAGS = {1, 2}  # They name the colour space of files without a profile.

ALLOWED_TAG_NAMES = sorted(
    {*(Base(tag).name for tag in CAPTURE_TAGS), *(tag.name for tag in POSITION_TAGS), "PhotographicSensitivity"}
)
"""For formats that store EXIF values by name: XMP, and ImageMagick's PNG text."""
