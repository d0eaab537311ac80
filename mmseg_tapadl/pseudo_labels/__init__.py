"""Distillation from unlabelled images. Importing this registers the hook that `unlabelled` switches on."""

from mmseg_tapadl.pseudo_labels.hook import TeacherHook

__all__ = ["TeacherHook"]
