import pytest

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.sequences import (
    by_preference_as_reference,
    canonical_name,
    recognise,
)

NAMES = {
    "T1": [
        "T1.nii.gz",
        "sub-b0_T1w.nii",
        "t1_mprage_sag",
        "MPRAGE.nrrd",
        "Ax T1 FLAIR",
        "x-t1n.nii",
        "T1 pre contrast",
        "T1_post_op.nii",
        "T1_preGd",
        "C_12_T1.nii",
        "sT1W_3D_TFE",
        "Ax FSPGR BRAVO",
        "AX T1 w/o contrast",
        "sub-1_acq-t2like_ce-none_T1w.nii",
        "ASL_07_T1.nii",
        *("T1 C-", "T1_C-_tra", "AX T1 -C", "T1 (C-)", "T1 KM-", "T1 prae KM", "T1 prä-KM", "T1 before contrast"),
        *("T1 avant gado", "T1 sem contraste", "T1 zonder contrast", "T1 antes del contraste", "T1 senza mdc"),
        *("T1 without IV contrast", "T1 prior to Gd", "T1 sans injection", "T1 s/c", "T1 bez kontrastu", "T1 pre C"),
        *("AX T1 POST FOSSA", "T1 post biopsy", "T1 BRAIN W/WO CONTRAST", "T1 pre and post Gd", "T1 +/- C"),
        *("sub-1_UNIT1.nii.gz", "MP2RAGE_UNI", "t1_mp2rage_sag_UNI-DEN", "sub-1_acq-spinecho_T1w.nii", "T1 head neck"),
    ],
    "T1ce": [
        "Brats18_1_t1ce.nii.gz",
        "t1_post.mha",
        "T1+C",
        "sub-01_ce-gad_T1w.nii.gz",
        "t1_tse_tra_KM",
        "T1c.nhdr",
        "T1ce_native",
        "t1c_pre_op",
        "pre_op_T1_gd",
        "T1_C",
        "Ax_T1_FS_C",
        "T1_postGd",
        "T1_Gadovist",
        "+C Ax T1 SE",
        "Sag T1 3D C",
        "sT1W_3D_TFE Gd",
        *("T1 C+", "T1-Gd", "T1-C.nii", "T1 Gd-DTPA", "T1 après gado", "T1 com contraste", "T1 con mdc", "T1 nach KM"),
        *(
            "T1 POST FOSSA +C",
            "T1 w contrast",
            "POST AX T1",
            "T1 +C - AX",
            "T1 Gd - sag",
            "T1ce_sinc.nii",
            "prior_Gd_T1.nii",
        ),
    ],
    "T2": [
        "T2.nrrd",
        "t2_tse_tra",
        "sub-1_ses-flair_T2w.nii.gz",
        "B12_T2.nii",
        "b100_T2.nii",
        "sub-01_space-T1w_T2w.nii",
        "tumour_7_T2.nii",
        "Ax T2 PROPELLER",
        "eT2W_TSE",
        "sub-1_acq-t1space_T2w.nii",
    ],
    "FLAIR": [
        "FLAIR.nii",
        "t2_space_dark-fluid_sag",
        "T2 FLAIR",
        "t2_tirm_tra",
        "x-t2f.nii.gz",
        "flair_to_t1.nii",
        "t2_space_dark-fluid_sag_MPR",
        "3D_Brain_VIEW_FLAIR_SHC",
        "Sag CUBE FLAIR",
        "AxFLAIR",
        "lesion_12_FLAIR.nii",
    ],
    "T2star": [
        "T2star.nii",
        "T2*",
        "sub-1_T2starw.nii.gz",
        "t2_fl2d_tra_hemo",
        "t2_swi_tra",
        "T2W_FFE",
        "SWIp",
        "Ax T2* GRE",
        "3D SWAN",
    ],
    "ADC": ["ADC.nii", "ep2d_diff_ADC", "dwi_b1000_adc.nii", "dADC", "Apparent Diffusion Coefficient (mm2/s)"],
    "DWI_b0": ["DWI_b0.nii.gz", "b0.nii", "sB0"],
    "DWI": [
        "DWI.nii",
        "dwi_b1000.nii",
        "ep2d_diff_TRACEW",
        "b800.nrrd",
        "ep2d_diff_b0_1000_TRACEW",
        "sb1000",
        "isoDWI",
    ],
    "mask": [
        "mask.nii.gz",
        "FLAIR_mask.nii",
        "t1_seg.nii",
        "sub-1_msk.nii.gz",
        "Segmentation.seg.nrrd",
        "T2-label.nrrd",
        "tumor.nii.gz",
        "FLAIR_wmh.nii",
        *("Lesion_FLAIR_1.nii", "P7_lesions_T2.nii", "FLAIR_lesion_2.nii", "WMH_flair.nrrd"),
    ],
    None: [
        "brain.nii.gz",
        "T1_brain_mask.nii",
        "localizer",
        "t2_fl2d_phase",
        "image.nii",
        "patient1.nii",
        "AAHead_Scout_64ch_MPR_sag",
        "3-Plane Loc T2*",
        "SURVEY T1",
        "t2_swi_tra_mIP",
        "t1_vibe_post_SUB",
        "t2_ciss3d",
        "t2_tse_sag_HWS",
        *("AX T2 CERVICAL", "Sag T1 C-Spine", "sub-1_acq-cspine_T2w.nii", "sub-1_bp-cspine_T1w.nii", "T2 cord"),
        *("sub-1_inv-1_MP2RAGE.nii", "t1_mp2rage_INV2", "t1_mp2rage_sag_T1_Images"),
        "sub-1_part-phase_T2starw.nii",
        "sub-1_mod-T1w_defacemask.nii",
        "Exponential_Apparent_Diffusion_Coefficient",
    ],
}


@pytest.mark.parametrize(("name", "sequence"), [(name, kind) for kind, names in NAMES.items() for name in names])
def test_a_name_is_recognised(name, sequence):
    assert recognise(name) == sequence


def test_users_names_are_kept_and_known_ones_are_spelt_one_way():
    assert [canonical_name(name) for name in ("flair", "T2*", "t1CE", "PD")] == ["FLAIR", "T2star", "T1ce", "PD"]
    with pytest.raises(InputError, match="cannot name a sequence"):
        canonical_name("../PD")


def test_the_reference_is_t2_then_t1():
    assert by_preference_as_reference(["PD", "FLAIR", "T1", "T2"]) == ["T2", "T1", "FLAIR", "PD"]
