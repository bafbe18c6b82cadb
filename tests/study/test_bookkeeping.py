"""Which columns are features by default."""

import numpy as np
import pandas as pd
import pytest

from jaxbass import Study

RUN = np.repeat(np.arange(10), 30)
MEASURED = np.random.default_rng(0).lognormal(5, 1, len(RUN))
IDS = "ID,Particle ID,particleID,ObjectNumber,Cells_Parent_Nuclei,image,Image No.,Slice,frame,label,#,Index"
POSITIONS = (
    "XM,BX,FeretX,XStart,centroid-0,centroid_x,bbox-2,Center Gravity X,x_pos,Position X (µm),Capture Y,"
    "AreaShape_Center_X,Location_CenterMassIntensity_X_DNA,AreaShape_BoundingBoxMaximum_Y,bbox_xmin"
)
MEASUREMENTS = (
    "width,Height,Y1,y,z,x2,Proj X,Feret,Angle,EulerNumber,refractive index,shape_index,centroid size,"
    "bbox_area,AreaShape_BoundingBoxArea,Bounding Box Width,solidity,Mean,Max,cell area,image contrast,"
    "Time,nm1100,lipid"
)


def left_out(**columns):
    table = pd.DataFrame({"run": RUN, "dose": RUN * 0.5, "size": MEASURED[::-1], **columns})
    return Study(table, conditions=["dose"]).left_out


@pytest.mark.parametrize(
    ("names", "reason"), [(IDS, "ID or image number"), (POSITIONS, "position"), ("X,Y,Z", "position")]
)
def test_bookkeeping_is_left_out_by_name(names, reason):
    assert left_out(**dict.fromkeys(names.split(","), MEASURED.round())) == dict.fromkeys(
        names.split(","), reason
    )


def test_measurements_are_kept_even_as_whole_numbers():
    assert left_out(**dict.fromkeys(MEASUREMENTS.split(","), MEASURED.round())) == {}


def test_measurements_are_kept_when_sorted_or_rare():
    by_run = np.sort(MEASURED.reshape(10, 30)).ravel()
    holes = np.arange(len(RUN)) == 70
    assert (
        left_out(a=np.sort(MEASURED).round(), b=by_run.round(), c=(by_run // 50), ID=MEASURED, holes=holes)
        == {}
    )


def test_counters_are_left_out_whatever_their_name():
    rows = np.arange(len(RUN))
    counters = {"a": rows, "b": rows % 30, "c": rows % 15, "d": np.random.default_rng(0).permutation(rows)}
    assert left_out(**counters) == dict.fromkeys(counters, "row counter")


def test_an_unnamed_condition_never_passes_for_a_feature():
    slipped = np.where(np.arange(len(RUN)) == 7, 99, RUN * 1.5)
    reasons = left_out(heat=RUN * 1.5, slipped=slipped, jittered=RUN * 0.1 * MEASURED / MEASURED)
    assert reasons == dict.fromkeys(["heat", "slipped", "jittered"], "one value a run, like a condition")


def test_other_reasons():
    columns = {
        "Min": 255,
        "Label": "a.tif",
        "blank": np.nan,
        "Time": MEASURED.cumsum(),
        "Unnamed: 9": MEASURED,
    }
    reasons = ["constant", "not numeric", "empty", "time stamp or metadata", "no name"]
    assert left_out(**columns) == dict(zip(columns, reasons, strict=True))


def test_what_is_asked_for_is_used():
    table = pd.DataFrame(
        {"run": RUN, "dose": RUN * 0.5, "XM": MEASURED, "ID": np.arange(len(RUN)), "size": 1}
    )
    assert Study(table, conditions=["dose"], features=["id", "xm"]).features == ["ID", "XM"]


@pytest.mark.parametrize("form", ["{}", "spot_{}", "Mosaic {} (px)", "{}_px", "stageB.{}", "nuc_{}_global"])
def test_positions_and_times_are_left_out_under_any_prefix_or_suffix(form):
    names = [
        form.format(word) for word in ("X", "Y", "Z", "T", "Left", "Top", "xm", "ym", "acquisition_time")
    ]
    assert list(left_out(**dict.fromkeys(names, MEASURED))) == names


@pytest.mark.parametrize("names", ["BBLeftPix,BBTopPix", "tile_rank,rank_in_image", "object_label,object_bx"])
def test_joined_words_and_ranks_are_left_out(names):
    assert list(left_out(**dict.fromkeys(names.split(","), MEASURED.round()))) == names.split(",")


def test_measurements_along_an_axis_and_durations_are_kept():
    names = "Proj X,Proj Y,size_x,size_y,size_z,Velocity X,Velocity Y,T,rise_time,Time of flight,object_area"
    assert left_out(**dict.fromkeys(names.split(","), MEASURED.round())) == {}


def test_dates_and_times_of_day_are_no_default_features():
    stamps = pd.Timestamp("2024-05-01") + pd.to_timedelta(MEASURED.round(), "min")
    columns = {"a": stamps, "b": stamps.strftime("%d.%m.%Y %H:%M"), "c": stamps.strftime("%H:%M:%S")}
    assert left_out(**columns) == dict.fromkeys(columns, "date or time")
