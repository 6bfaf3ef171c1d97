_target_: staging.models.svm.Svm
