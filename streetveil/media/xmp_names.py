"""The XMP allow-list: licence credit, panorama geometry, position, time, attitude, camera and sensor settings."""

from streetveil.media.exif_tags import ALLOWED_TAG_NAMES

# For each prefix: its namespace URIs, of which the first is written, and its properties.
NAMESPACES = {
    "GPano": (
        ["http://ns.google.com/photos/1.0/panorama/"],
        """UsePanoramaViewer ProjectionType PoseHeadingDegrees PosePitchDegrees PoseRollDegrees
        InitialViewHeadingDegrees InitialViewPitchDegrees InitialViewRollDegrees InitialHorizontalFOVDegrees
        InitialVerticalFOVDegrees InitialCameraDolly FirstPhotoDate LastPhotoDate SourcePhotosCount ExposureLockUsed
        CroppedAreaImageWidthPixels CroppedAreaImageHeightPixels CroppedAreaLeftPixels CroppedAreaTopPixels
        FullPanoWidthPixels FullPanoHeightPixels CaptureSoftware StitchingSoftware""",
    ),
    "exif": (["http://ns.adobe.com/exif/1.0/"], " ".join(ALLOWED_TAG_NAMES)),
    "exifEX": (["http://cipa.jp/exif/1.0/"], " ".join(ALLOWED_TAG_NAMES)),
    "aux": (["http://ns.adobe.com/exif/1.0/aux/"], "Lens LensInfo FlashCompensation"),
    "tiff": (["http://ns.adobe.com/tiff/1.0/"], "Make Model Orientation DateTime Artist Copyright"),
    "xmp": (["http://ns.adobe.com/xap/1.0/"], "CreateDate ModifyDate"),
    "photoshop": (["http://ns.adobe.com/photoshop/1.0/"], "DateCreated City State Country Credit Source"),
    "dc": (["http://purl.org/dc/elements/1.1/"], "creator rights date"),
    "dcterms": (["http://purl.org/dc/terms/"], "license rightsHolder"),
    "xmpRights": (["http://ns.adobe.com/xap/1.0/rights/"], "Marked Owner UsageTerms WebStatement"),
    "cc": (
        ["http://creativecommons.org/ns#", "http://web.resource.org/cc/"],
        "license attributionName attributionURL morePermissions",
    ),
    "drone-dji": (
        ["http://www.dji.com/drone-dji/1.0/", "http://www.uav.com/drone-dji/1.0/"],
        """Latitude Longitude GpsLatitude GpsLongitude GpsLongtitude GpsStatus AltitudeType AbsoluteAltitude
        RelativeAltitude GimbalRollDegree GimbalYawDegree GimbalPitchDegree FlightRollDegree FlightYawDegree
        FlightPitchDegree FlightXSpeed FlightYSpeed FlightZSpeed CamReverse GimbalReverse CalibratedFocalLength
        CalibratedOpticalCenterX CalibratedOpticalCenterY CalibratedHMatrix DewarpData DewarpFlag RtkFlag RtkStdLon
        RtkStdLat RtkStdHgt RtkDiffAge SurveyingMode UTCAtExposure ShutterType BandName BandFreq Irradiance SensorGain
        SensorGainAdjustment ExposureTime BlackLevel VignettingData RelativeOpticalCenterX RelativeOpticalCenterY""",
    ),
    "Camera": (
        ["http://pix4d.com/camera/1.0/"],
        """Yaw Pitch Roll GPSXYAccuracy GPSZAccuracy IMUYawAccuracy IMUPitchAccuracy IMURollAccuracy HorizCS VertCS
        AboveGroundAltitude ModelType PrincipalPoint PerspectiveFocalLength PerspectiveFocalLengthUnits
        PerspectiveDistortion FisheyePolynomial FisheyeAffineMatrix FisheyeAffineSymmetric LineReadoutTime RigName
        RigCameraIndex RigRelatives BandName CentralWavelength WavelengthFWHM BandSensitivity BlackCurrent
        VignettingCenter VignettingPolynomial VignettingPolynomial2D VignettingPolynomial2DName ColorTransform
        IsNormalized SensorBitDepth SensorTemperature SunSensor SunSensorExposureTime SunSensorSensitivity
        SunSensorYaw SunSensorPitch SunSensorRoll Irradiance IrradianceYaw IrradiancePitch IrradianceRoll""",
    ),
}
CREDIT_PROPERTIES = {
    *(f"{prefix}:{name}" for prefix in ("dcterms", "xmpRights", "cc") for name in NAMESPACES[prefix][1].split()),
    *("dc:creator", "dc:rights", "tiff:Artist", "tiff:Copyright", "photoshop:Credit", "photoshop:Source"),
}
RESOURCE_PROPERTIES = {"cc:license", "cc:attributionURL", "cc:morePermissions"}
"""Written as rdf:resource, which is where Creative Commons readers look."""
