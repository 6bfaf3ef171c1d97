"""The works that the methods cite, and the words that call for each."""

import re
from collections.abc import Iterable

# A sentence cites a work where it names the method, so the descriptions of users' own parts get references too.
_WORKS = {
    "XGBoost|XGBClassifier": "Chen T, Guestrin C. XGBoost: a scalable tree boosting system. Proc ACM SIGKDD "
    "2016:785-794.",
    "floating backward": "Pudil P, Novovičová J, Kittler J. Floating search methods in feature selection. Pattern "
    "Recognit Lett 1994;15:1119-1125.",
    "Borderline-?SMOTE": "Han H, Wang WY, Mao BH. Borderline-SMOTE: a new over-sampling method in imbalanced data sets "
    "learning. Lect Notes Comput Sci 2005;3644:878-887.",
    "lasso": "Tibshirani R. Regression shrinkage and selection via the lasso. J R Stat Soc B 1996;58:267-288.",
    "random ?forest": "Breiman L. Random forests. Mach Learn 2001;45:5-32.",
    "classification tree": "Breiman L, Friedman JH, Olshen RA, Stone CJ. Classification and regression trees. "
    "Wadsworth, 1984.",
    "gradient.boost": "Friedman JH. Greedy function approximation: a gradient boosting machine. Ann Stat "
    "2001;29:1189-1232.",
    "support vector": "Cortes C, Vapnik V. Support-vector networks. Mach Learn 1995;20:273-297.",
    "Cox model": "Cox DR. Regression models and life-tables. J R Stat Soc B 1972;34:187-220.",
    "self-organising": "Kohonen T. Self-organized formation of topologically correct feature maps. Biol Cybern "
    "1982;43:59-69.",
    "max-min hill": "Tsamardinos I, Brown LE, Aliferis CF. The max-min hill-climbing Bayesian network structure "
    "learning algorithm. Mach Learn 2006;65:31-78.",
    "Nadeau": "Nadeau C, Bengio Y. Inference for the generalization error. Mach Learn 2003;52:239-281.",
    "decision curve": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. "
    "Med Decis Making 2006;26:565-574.",
    r"SHAP\b": "Lundberg SM, Lee SI. A unified approach to interpreting model predictions. Adv Neural Inf Process Syst "
    "2017;30:4765-4774.",
    r"LIME\b": 'Ribeiro MT, Singh S, Guestrin C. "Why should I trust you?": explaining the predictions of any '
    "classifier. Proc ACM SIGKDD 2016:1135-1144.",
    "Benjamini": "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and powerful approach to "
    "multiple testing. J R Stat Soc B 1995;57:289-300.",
    "moderated t": "Smyth GK. Linear models and empirical Bayes methods for assessing differential expression in "
    "microarray experiments. Stat Appl Genet Mol Biol 2004;3:Article 3.",
    "hidden factor": "Wang J, Zhao Q, Hastie T, Owen AB. Confounder adjustment in multiple hypothesis testing. Ann "
    "Stat 2017;45:1863-1894.",
    "DerSimonian": "DerSimonian R, Laird N. Meta-analysis in clinical trials. Control Clin Trials 1986;7:177-188.",
    "Ansart": "Ansart M, Epelbaum S, Bassignana G, et al. Predicting the progression of mild cognitive impairment "
    "using machine learning: a systematic, quantitative and critical review. Med Image Anal 2021;67:101848.",
    "TRIPOD": "Collins GS, Moons KGM, Dhiman P, et al. TRIPOD+AI statement: updated guidance for reporting clinical "
    "prediction models that use regression or machine learning methods. BMJ 2024;385:e078378.",
}


def cited(paragraphs: Iterable[str]) -> tuple[list[str], list[str]]:
    """Paragraphs with a number after the first sentence that names each method, and the works in that order."""
    works: list[str] = []

    def with_numbers(sentence: str) -> str:
        named = sorted(
            (found.start(), work)
            for words, work in _WORKS.items()
            if work not in works and (found := re.search(rf"(?i)\b({words})", sentence))
        )
        numbers = ", ".join(str(len(works) + at + 1) for at in range(len(named)))
        works.extend(work for _, work in named)
        return f"{sentence.removesuffix('.')} [{numbers}]." if named else sentence

    sentences = (re.split(r"(?<=\.) (?=[A-Z])", paragraph) for paragraph in paragraphs)
    return [" ".join(map(with_numbers, own)) for own in sentences], works
