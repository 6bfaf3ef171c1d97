name: conversion
